// Open dimensions: signatures, shape arithmetic, and what is refused.
#include <gmock/gmock.h>

#include "core/ir/printer.h"
#include "tests/onnx/model.h"

namespace hone::onnx {
namespace {

using ir::Type;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

using Ranges = std::map<std::string, ir::Interval>;

constexpr int64_t kEnd = int64_t{1} << 62;

// The program as text, once it is seen to be right at every size.
std::string AtEverySize(const ModelText& model, const Ranges& ranges) {
  const Options options{.ranges = ranges};
  const auto imported = model.Import(options);
  if (!imported.ok()) {
    ADD_FAILURE() << imported.status();
    return "";
  }
  std::vector<ir::Sizes> all = {{}};
  for (const ir::Interval range : BoxOf(imported->model.program)) {
    for (const ir::Sizes& start : std::exchange(all, {})) {
      for (int64_t size = range.min; size <= range.max; ++size)
        all.emplace_back(start).push_back(size);
    }
  }
  for (const ir::Sizes& sizes : all)
    ExpectSameWhenBound(model.proto.SerializeAsString(), options, imported->model, sizes);
  return ir::Print(imported->model.program);
}

// x[b, t, 6], whose extents are `bs` and `ts` as lists, and `t` as a scalar.
ModelText Sequence() {
  return ModelText()
      .Open("x", {"b", "t", "6"})
      .List("0", {0})
      .List("1", {1})
      .List("2", {2})
      .List("-1", {-1})
      .List("end", {kEnd})
      .Weight("zero", {}, {0}, Type::kI64)
      .Weight("one", {}, {1}, Type::kI64)
      .Add("Shape", {"x"}, {"shape"})
      .Add("Gather", {"shape", "one"}, {"t"})
      .Add("Unsqueeze", {"t", "0"}, {"ts"})
      .Add("Slice", {"shape", "0", "1"}, {"bs"})
      .Out("y");
}

Ranges Small() { return {{"b", {1, 2}}, {"t", {1, 5}}}; }

std::string RefusalOfSmall(const ModelText& model) { return model.Refusal({.ranges = Small()}); }

ModelText Pairing() {
  return ModelText()
      .Open("x", {"t", "b"})
      .Open("z", {"t", "1"})
      .Add("Add", {"x", "z"}, {"y"})
      .Out("y");
}

TEST(OpenSignature, ListsDimensionsAsTheyAppearAndTakesSizesFromInputs) {
  Options options{.ranges = Small(), .inputs = {{"z", {Type::kF32, {4, 1}}}}};
  auto imported = Pairing().Import(options);
  ASSERT_TRUE(imported.ok()) << imported.status();
  EXPECT_THAT(ir::Print(imported->model.program), HasSubstr("# t=1..5\n# b=1..2\n"));
  EXPECT_THAT(imported->sizes, ElementsAre(Pair("t", 4)));
  EXPECT_THAT(imported->dimensions, ElementsAre());

  options.ranges["t"] = {4, 4};
  imported = Pairing().Import(options);
  ASSERT_TRUE(imported.ok()) << imported.status();
  EXPECT_EQ(imported->model.program.dimensions.size(), 1);
  EXPECT_THAT(imported->sizes, ElementsAre());
  EXPECT_THAT(imported->dimensions, ElementsAre(Pair("t", 4)));
}

TEST(OpenSignature, RefusesRangesAndInputsThatDoNotFit) {
  const auto with_range = [](const std::string& name, ir::Interval range) {
    return Pairing().Refusal({.dimensions = {{"b", 1}}, .ranges = {{name, range}}});
  };
  EXPECT_THAT(with_range("n", {1, 2}), HasSubstr("no dimension 'n'; it has b, t"));
  EXPECT_THAT(with_range("b", {1, 2}), HasSubstr("b has a size and a range"));
  EXPECT_THAT(with_range("t", {0, 2}), HasSubstr("0..2 does not"));
  EXPECT_THAT(with_range("t", {3, 2}), HasSubstr("3..2 does not"));
  EXPECT_THAT(with_range("t", {1, kEnd}), HasSubstr("may reach only"));
  EXPECT_THAT(Pairing().Refusal({.ranges = Small(), .inputs = {{"x", {Type::kF32, {6, 1}}}}}),
              HasSubstr("the input 'x': its axis 0 has extent 6, but t is 1..5"));
  EXPECT_THAT(
      Pairing().Refusal({.ranges = Small(),
                         .inputs = {{"x", {Type::kF32, {2, 1}}}, {"z", {Type::kF32, {3, 1}}}}}),
      HasSubstr("'z': its axis 0 has extent 3, but an earlier one gives t = 2, of 1..5"));
}

TEST(OpenSignature, DoesNotTakeTheValuesOfAnOpenInputForConstants) {
  const reference::Tensor list = TensorOf(Type::kI64, {2}, {3, 4});
  const auto model = ModelText()
                         .Open("list", {"n"}, Type::kI64)
                         .List("0", {0})
                         .Add("Gather", {"list", "0"}, {"shape"})
                         .Add("ConstantOfShape", {"shape"}, {"y"})
                         .Out("y");
  EXPECT_THAT(model.Refusal({.ranges = {{"n", {1, 2}}}, .inputs = {{"list", AsInput(list)}}}),
              HasSubstr("needs the values of the input 'list'"));
}

TEST(OpenSignature, DerivesADimensionThatIsNamedAsASum) {
  const auto model = ModelText()
                         .Open("mask", {"past + t"})
                         .Open("old", {"past"})
                         .Open("new", {"t"})
                         .Add("Concat", {"old", "new"}, {"all"}, {{"axis", 0}})
                         .Add("Mul", {"all", "mask"}, {"y"})
                         .Out("y");
  Options options{.ranges = {{"past", {1, 4}}, {"t", {1, 3}}}};
  AtEverySize(model, options.ranges);
  options.inputs["mask"] = {Type::kF32, {8}};
  EXPECT_THAT(model.Refusal(options), AllOf(HasSubstr("extent 8"), HasSubstr("past is 1..4")));
  options.inputs = {
      {"mask", {Type::kF32, {4}}}, {"old", {Type::kF32, {2}}}, {"new", {Type::kF32, {1}}}};
  EXPECT_THAT(model.Refusal(options), HasSubstr("past + t = 4, but the others make it 3"));
}

TEST(OpenShapes, ReshapesLeaveUntouchedAxesAsVariables) {
  EXPECT_THAT(AtEverySize(Sequence()
                              .Add("Concat", {"bs", "ts", "-1", "2"}, {"heads"}, {{"axis", 0}})
                              .Add("Reshape", {"x", "heads"}, {"y"}),
                          Small()),
              HasSubstr("x[i0, i1, i2 * 2 + i3]"));
  EXPECT_THAT(AtEverySize(Sequence()
                              .Add("Flatten", {"x"}, {"rows"}, {{"axis", 2}})
                              .Add("Reshape", {"rows", "shape"}, {"y"}),
                          Small()),
              HasSubstr("x[i0 / t, i0 % t, i1]"));
  for (const Extents& shape : {Extents{0, -1}, {-1, 3}, {2, -1, 3}, {-1}})
    AtEverySize(Sequence().List("to", shape).Add("Reshape", {"x", "to"}, {"y"}), Small());
}

TEST(OpenShapes, PassThroughTheArithmeticOfExporters) {
  AtEverySize(Sequence()
                  .Add("Concat", {"2", "-1", "ts", "-1"}, {"given"}, {{"axis", 0}})
                  .Add("Shape", {"given"}, {"rank"})
                  .Add("ConstantOfShape", {"rank"}, {"zeros"})
                  .Add("CastLike", {"zeros", "1"}, {"whole"})
                  .Add("Add", {"whole", "1"}, {"ones"})
                  .Add("Equal", {"given", "-1"}, {"kept"})
                  .Add("Where", {"kept", "ones", "given"}, {"to"})
                  .Add("Expand", {"x", "to"}, {"y"}),
              Small());
  AtEverySize(Sequence()
                  .Add("Cast", {"shape"}, {"narrow"}, {{"to", CodeOf(Type::kI32)}})
                  .Add("ReduceProd", {"narrow"}, {"count"})
                  .Weight("3", {}, {3}, Type::kI32)
                  .Add("Div", {"count", "3"}, {"third"})
                  .Add("Cast", {"third"}, {"wide"}, {{"to", CodeOf(Type::kI64)}})
                  .Add("Concat", {"-1", "wide"}, {"to"}, {{"axis", 0}})
                  .Add("Reshape", {"x", "to"}, {"y"}),
              Small());
  AtEverySize(Sequence()
                  .Add("Mod", {"ts", "2"}, {"odd"})
                  .Add("Concat", {"bs", "odd"}, {"pads"}, {{"axis", 0}})
                  .Add("Pad", {"x", "pads", "", "1"}, {"padded"}, {{"mode", "reflect"}})
                  .Add("Min", {"ts", "2"}, {"few"})
                  .Add("Concat", {"few", "1", "bs"}, {"repeats"}, {{"axis", 0}})
                  .Add("Tile", {"padded", "repeats"}, {"y"}),
              Small());
  AtEverySize(Sequence()
                  .Add("Concat", {"x", "x", "x"}, {"thrice"}, {{"axis", 1}})
                  .Add("Add", {"ts", "ts"}, {"twice"})
                  .Add("Concat", {"ts", "twice"}, {"split"}, {{"axis", 0}})
                  .Add("Split", {"thrice", "split"}, {"first", "y"}, {{"axis", 1}}),
              Small());
}

TEST(OpenShapes, AreDataToo) {
  EXPECT_THAT(
      AtEverySize(
          Sequence().Add("CastLike", {"t", "x"}, {"length"}).Add("Div", {"x", "length"}, {"y"}),
          Small()),
      HasSubstr("x[i0, i1, i2] / f32(t)"));
  AtEverySize(Sequence().Add("Size", {"x"}, {"y"}).Out("shape"), Small());
  AtEverySize(Sequence()
                  .Weight("0.0", {}, {0})
                  .Weight("2.0", {}, {2})
                  .Add("CastLike", {"t", "x"}, {"length"})
                  .Add("Range", {"0.0", "length", "2.0"}, {"y"}),
              Small());
}

TEST(OpenShapes, ChooseABranchOnlyIfTheWholeRangeDoes) {
  const auto branch = [](const std::string& op) {
    return ModelText().Add(op, {"x"}, {"z"}).Out("z").proto.graph();
  };
  const auto model = Sequence()
                         .Add("Greater", {"t", "one"}, {"many"})
                         .Add("If", {"many"}, {"y"},
                              {{"then_branch", branch("Neg")}, {"else_branch", branch("Abs")}});
  AtEverySize(model, {{"b", {1, 2}}, {"t", {2, 3}}});
  EXPECT_THAT(RefusalOfSmall(model), AllOf(HasSubstr("y (If)"), HasSubstr("(t is 1..5)")));
}

TEST(OpenSlices, AreRightAtEverySizeOrRefused) {
  int imported = 0;
  for (const int64_t step : {1, 2, -1}) {
    for (const int64_t start : Extents{0, 1, 3, -1, -3, kEnd}) {
      for (const int64_t stop : Extents{1, 3, -1, kEnd, -kEnd}) {
        SCOPED_TRACE(absl::StrCat(start, ":", stop, ":", step));
        const auto model = ModelText()
                               .Open("x", {"t"})
                               .List("start", {start})
                               .List("stop", {stop})
                               .List("step", {step})
                               .Add("Slice", {"x", "start", "stop", "", "step"}, {"y"})
                               .Out("y");
        const Ranges ranges = {{"t", {2, 6}}};
        if (!model.Import({.ranges = ranges}).ok()) continue;
        AtEverySize(model, ranges);
        ++imported;
      }
    }
  }
  EXPECT_GE(imported, 20);
}

TEST(OpenPositions, NeedNoCheckAndMustFitTheirTable) {
  const auto table =
      Sequence().Weight("table", {4}, {5, 3, 8, 1}).Add("Gather", {"table", "at"}, {"y"});
  const auto counted = ModelText(table).Add("Range", {"zero", "t", "one"}, {"at"});
  const auto cut =
      ModelText(table).List("all", {0, 1, 2, 3, 4, 5}).Add("Slice", {"all", "0", "ts"}, {"at"});
  for (const ModelText& model : {counted, cut}) {
    EXPECT_THAT(AtEverySize(model, {{"b", {1, 2}}, {"t", {1, 4}}}), HasSubstr("= table[i0]"));
    EXPECT_THAT(RefusalOfSmall(model),
                HasSubstr("y (Gather): the index t - 1 must be in [-4, 4) (t is 1..5)"));
  }
}

TEST(OpenImages, PassThroughWindowsAndWholeScales) {
  const auto image = ModelText().Open("x", {"1", "1", "h", "w"}).Out("y");
  const Ranges ranges = {{"h", {3, 8}}, {"w", {3, 4}}};
  const Extents twos = {2, 2};
  for (const char* mode : {"SAME_UPPER", "SAME_LOWER", "VALID"}) {
    AtEverySize(ModelText(image)
                    .Weight("f", {1, 1, 3, 2}, {1, 2, 3, 4, 5, 6})
                    .Add("Conv", {"x", "f"}, {"y"}, {{"auto_pad", mode}, {"strides", twos}}),
                ranges);
  }
  AtEverySize(ModelText(image).Add("AveragePool", {"x"}, {"y"},
                                   {{"kernel_shape", twos},
                                    {"strides", twos},
                                    {"ceil_mode", 1},
                                    {"pads", Extents{1, 1, 1, 1}}}),
              ranges);
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    AtEverySize(ModelText(image)
                    .Weight("scales", {4}, {1, 1, 3, 2})
                    .Add("Resize", {"x", "", "scales"}, {"y"}, {{"mode", mode}}),
                ranges);
  }
}

TEST(OpenImages, HaveTheExtentsThatPyTorchWritesForSeveralStrides) {
  const std::map<std::string, ModelText::Setting> halving = {{"kernel_shape", Extents{1}},
                                                             {"strides", Extents{2}}};
  AtEverySize(Sequence()
                  .Add("Transpose", {"x"}, {"image"}, {{"perm", Extents{0, 2, 1}}})
                  .Add("MaxPool", {"image"}, {"half"}, halving)
                  .Add("MaxPool", {"half"}, {"quarter"}, halving)
                  .List("4", {4})
                  .Add("Sub", {"ts", "1"}, {"last"})
                  .Add("Div", {"last", "4"}, {"steps"})
                  .Add("Add", {"steps", "1"}, {"width"})
                  .Add("Concat", {"-1", "width"}, {"to"}, {{"axis", 0}})
                  .Add("Reshape", {"quarter", "to"}, {"y"}),
              {{"b", {1, 2}}, {"t", {1, 10}}});
}

TEST(OpenDecisions, ThatDifferWithinTheRangeAreRefused) {
  const auto expect = [](const ModelText& model, const std::string& cause) {
    EXPECT_THAT(RefusalOfSmall(model),
                AllOf(HasSubstr(": y ("), HasSubstr(cause), HasSubstr(" is 1..")));
  };
  expect(Sequence().In("z", {5, 6}).Add("Add", {"x", "z"}, {"y"}),
         "[b, t, 6] and [5, 6] do not broadcast");
  expect(Sequence().Add("Squeeze", {"x"}, {"y"}), "would drop b only where that is 1");
  expect(Sequence().Add("Slice", {"x", "1", "end", "1"}, {"y"}), "may be less than 1");
  expect(Sequence().List("to", {-1, 4}).Add("Reshape", {"x", "to"}, {"y"}),
         "cannot reshape [b, t, 6] to [-1, 4]");
  expect(Sequence().Add("Gather", {"x", "one"}, {"y"}, {{"axis", 1}}), "the index 1 must be in");
  expect(
      Sequence().Add("Sub", {"ts", "2"}, {"from"}).Add("Slice", {"x", "from", "end", "1"}, {"y"}),
      "t - 2 may be negative at only some sizes");
  expect(Sequence().In("w", {1, 2, 6}).In("r", {1, 2, 2}).Add("RNN", {"x", "w", "r"}, {"y"}),
         "count of time steps must be a constant, not b; give that dimension one size");
  expect(Sequence()
             .Add("Less", {"ts", "2"}, {"short"})
             .Add("Where", {"short", "1", "2"}, {"to"})
             .Add("ConstantOfShape", {"to"}, {"y"}),
         "varies with t");
}

TEST(OpenSizes, ThatWouldWrapAreRefused) {
  EXPECT_THAT(
      RefusalOfSmall(
          Sequence().Add("Mul", {"ts", "end"}, {"to"}).Add("ConstantOfShape", {"to"}, {"y"})),
      HasSubstr("too large"));
  const auto narrowed = Sequence()
                            .Add("Cast", {"ts"}, {"byte"}, {{"to", CodeOf(Type::kU8)}})
                            .Add("CastLike", {"byte", "1"}, {"to"})
                            .Add("ConstantOfShape", {"to"}, {"y"});
  AtEverySize(narrowed, {{"b", {1, 2}}, {"t", {254, 255}}});
  EXPECT_THAT(narrowed.Refusal({.ranges = {{"b", {1, 2}}, {"t", {254, 257}}}}),
              HasSubstr("(t is 254..257)"));
}

}  // namespace
}  // namespace hone::onnx
