// Operators' values where ONNX's own tests do not reach, and the stages that they become.
#include <gmock/gmock.h>

#include <numeric>

#include "core/ir/printer.h"
#include "tests/onnx/model.h"

namespace hone::onnx {
namespace {

using ir::Type;
using testing::AllOf;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pointwise;

std::vector<double> Ramp(int count) {
  std::vector<double> numbers(count);
  std::ranges::iota(numbers, 1);
  return numbers;
}

std::string StagesOf(const ModelText& model) {
  const auto imported = model.Import();
  return imported.ok() ? Print(imported->model.program) : imported.status().ToString();
}

TEST(Operator, SoftmaxTakesItsDefaultAxisFromItsOpset) {
  const auto run = [](int opset) {
    return ModelText(opset)
        .In("x", {2, 3, 4})
        .Add("Softmax", {"x"}, {"y"})
        .Out("y")
        .Run({std::vector<double>(24)});
  };
  EXPECT_THAT(run(11), AllOf(testing::SizeIs(24), Each(DoubleNear(1.0 / 12, 1e-7))));
  EXPECT_THAT(run(13), AllOf(testing::SizeIs(24), Each(0.25)));
}

TEST(Operator, GatherCountsNegativeIndicesFromTheEnd) {
  const std::vector<double> data = {10, 20, 30, 40, 50};
  const auto gather = ModelText().In("x", {5}).Add("Gather", {"x", "i"}, {"y"}).Out("y");
  EXPECT_THAT(ModelText(gather).In("i", {3}, Type::kI64).Run({data, {-1, -5, 2}}),
              ElementsAre(50, 10, 30));
  EXPECT_THAT(ModelText(gather).List("i", {-1, -5, 2}).Run({data}), ElementsAre(50, 10, 30));
  EXPECT_THAT(StagesOf(ModelText(gather).List("i", {0, 2, -1})), HasSubstr("x[i0 * 2]"));
}

TEST(Operator, AnIndexOutOfRangeNamesItsNode) {
  const auto gather = ModelText().In("x", {5}).Add("Gather", {"x", "i"}, {"y"}).Out("y");
  EXPECT_THAT(ModelText(gather).List("i", {0, 5}).Refusal(), HasSubstr("y (Gather): the index 5"));
  EXPECT_THAT(ModelText(gather).List("i", {-6}).Refusal(), HasSubstr("y (Gather): the index -6"));
  const auto imported = ModelText(gather).In("i", {1}, Type::kI32).Import();
  ASSERT_TRUE(imported.ok());
  const std::vector inputs = {TensorOf(Type::kF32, {5}, Ramp(5)), TensorOf(Type::kI32, {1}, {-6})};
  EXPECT_THAT(Evaluate(imported->model, reference::Views(inputs)).status().ToString(),
              HasSubstr("out of range in y (Gather)"));
}

TEST(Operator, AnIndexIsCheckedEvenIfAllTheElementsAreEqual) {
  const auto imported = ModelText()
                            .List("x", {7, 7, 7})
                            .In("i", {1}, Type::kI32)
                            .Add("Gather", {"x", "i"}, {"y"})
                            .Out("y")
                            .Import();
  ASSERT_TRUE(imported.ok());
  const std::vector inputs = {TensorOf(Type::kI32, {1}, {3})};
  EXPECT_THAT(Evaluate(imported->model, reference::Views(inputs)).status().ToString(),
              HasSubstr("out of range in y (Gather)"));
}

TEST(Operator, NoWindowStartsInThePaddingUnderCeilMode) {
  const std::vector<double> y = ModelText()
                                    .In("x", {1, 1, 17, 17})
                                    .Add("MaxPool", {"x"}, {"y"},
                                         {{"kernel_shape", Extents{2, 2}},
                                          {"strides", Extents{2, 2}},
                                          {"pads", Extents{1, 1, 1, 1}},
                                          {"ceil_mode", 1}})
                                    .Out("y")
                                    .Run({Ramp(17 * 17)});
  ASSERT_EQ(y.size(), 9 * 9);
  EXPECT_EQ(y.back(), 17 * 17);
}

TEST(Operator, IntegerDivisionRoundsTowardZero) {
  EXPECT_THAT(ModelText()
                  .In("a", {4}, Type::kI64)
                  .List("b", {2, -2, -2, 2})
                  .Add("Div", {"a", "b"}, {"y"})
                  .Out("y")
                  .Run({{-7, 7, -7, -8}}),
              ElementsAre(-3, -3, 3, -4));
}

TEST(Operator, PadWrapsAndCropsAlongTheAxesGiven) {
  const auto run = [](const std::string& mode, const Extents& pads) {
    return ModelText(19)
        .In("x", {1, 4})
        .List("pads", pads)
        .List("axes", {-1})
        .Add("Pad", {"x", "pads", "", "axes"}, {"y"}, {{"mode", mode}})
        .Out("y")
        .Run({Ramp(4)});
  };
  EXPECT_THAT(run("wrap", {2, 1}), ElementsAre(3, 4, 1, 2, 3, 4, 1));
  EXPECT_THAT(run("reflect", {-1, 2}), ElementsAre(2, 3, 4, 3, 2));
  EXPECT_THAT(run("reflect", {5, 0}), ElementsAre(2, 3, 4, 3, 2, 1, 2, 3, 4));
}

TEST(Operator, SplitGivesItsLastOutputWhatIsLeft) {
  EXPECT_THAT(ModelText()
                  .In("x", {7})
                  .Add("Split", {"x"}, {"a", "b", "c"}, {{"num_outputs", 3}})
                  .Out("c")
                  .Run({Ramp(7)}),
              ElementsAre(7));
}

TEST(Operator, GroupNormalizationScalesGroupsThenChannels) {
  const auto run = [](int opset, int count) {
    return ModelText(opset)
        .In("x", {1, 4, 1})
        .Weight("scale", {count}, Ramp(count))
        .Weight("bias", {count}, std::vector<double>(count))
        .Add("GroupNormalization", {"x", "scale", "bias"}, {"y"},
             {{"num_groups", 2}, {"epsilon", 0.0F}})
        .Out("y")
        .Run({{0, 2, 9, 1}});
  };
  EXPECT_THAT(run(18, 2), ElementsAre(-1, 1, 2, -2));
  EXPECT_THAT(run(21, 4), ElementsAre(-1, 2, 3, -4));
}

TEST(Operator, RmsNormalizationDividesByTheRootOfTheMeanSquare) {
  EXPECT_THAT(ModelText(23)
                  .In("x", {1, 2})
                  .Weight("scale", {2}, {5, 10})
                  .Add("RMSNormalization", {"x", "scale"}, {"y"})
                  .Out("y")
                  .Run({{1, 7}}),
              Pointwise(DoubleNear(1e-4), {1, 14}));
}

TEST(Operator, FastGeluAddsItsBias) {
  auto model = ModelText()
                   .In("x", {2})
                   .Weight("b", {2}, {1, -1})
                   .Add("FastGelu", {"x", "b"}, {"y"})
                   .Out("y");
  model.proto.mutable_graph()->mutable_node(0)->set_domain("com.microsoft");
  model.proto.add_opset_import()->set_domain("com.microsoft");
  model.proto.mutable_opset_import(1)->set_version(1);
  EXPECT_THAT(model.Run({{0, 0}}), Pointwise(DoubleNear(1e-6), {0.841192, -0.158808}));
}

TEST(Operator, AttentionSeesOnlyWhatItsMasksAllow) {
  const auto base = ModelText(23)
                        .In("v", {1, 1, 3, 1})
                        .Weight("q", {1, 2, 3, 1}, std::vector<double>(6))
                        .Weight("mask", {3, 3}, {1, 0, 1, 0, 0, 0, 0, 0, 1}, Type::kBool)
                        .Out("y");
  EXPECT_THAT(
      ModelText(base).Add("Attention", {"q", "v", "v"}, {"y"}, {{"is_causal", 1}}).Run({{2, 4, 9}}),
      Pointwise(DoubleNear(1e-6), {2, 3, 5, 2, 3, 5}));
  EXPECT_THAT(ModelText(base).Add("Attention", {"q", "v", "v", "mask"}, {"y"}).Run({{2, 4, 9}}),
              ElementsAre(5.5, 0, 9, 5.5, 0, 9));
}

TEST(Operator, RotaryEmbeddingTurnsHalvesOrNeighbours) {
  const auto run = [](int interleaved) {
    return ModelText(23)
        .In("x", {1, 1, 1, 5})
        .Weight("cos", {1, 1, 2}, {0, 1})
        .Weight("sin", {1, 1, 2}, {1, 0})
        .Add("RotaryEmbedding", {"x", "cos", "sin"}, {"y"},
             {{"interleaved", interleaved}, {"rotary_embedding_dim", 4}})
        .Out("y")
        .Run({Ramp(5)});
  };
  EXPECT_THAT(run(0), ElementsAre(-3, 2, 1, 4, 5));
  EXPECT_THAT(run(1), ElementsAre(-2, 1, 3, 4, 5));
}

TEST(Operator, ConcatTakesThousandsOfOperandsAndEmptyOnes) {
  Names names(5000, "x");
  names[7] = "empty";
  names.back() = "w";
  const std::vector<double> y = ModelText()
                                    .In("x", {1})
                                    .Weight("empty", {0}, {})
                                    .Weight("w", {2}, {8, 9})
                                    .Add("Concat", names, {"y"}, {{"axis", 0}})
                                    .Out("y")
                                    .Run({{3}});
  ASSERT_EQ(y.size(), 5000);
  EXPECT_EQ(std::accumulate(y.begin(), y.end(), 0.0), 3 * 4998 + 17);
}

TEST(Form, ADepthwiseConvolutionReadsItsOwnChannel) {
  const auto stages = [](int pad) {
    return StagesOf(ModelText()
                        .In("x", {2, 4, 8})
                        .In("w", {4, 1, 3})
                        .Add("Conv", {"x", "w"}, {"y"}, {{"group", 4}, {"pads", Extents{pad, pad}}})
                        .Out("y"));
  };
  EXPECT_THAT(stages(0), HasSubstr("(x[i0, i1, i2 + k1] * w[i1, 0, k1])"));
  EXPECT_THAT(stages(1), HasSubstr("(pad(x[i0, i1, i2 + k1 - 1], 0.0) * w[i1, 0, k1])"));
}

TEST(Form, ATransposedConvolutionVisitsOnlyTheTapsOfItsPhase) {
  EXPECT_THAT(
      StagesOf(ModelText()
                   .In("x", {1, 2, 8})
                   .In("w", {2, 3, 4})
                   .Add("ConvTranspose", {"x", "w"}, {"y"},
                        {{"strides", Extents{2}}, {"pads", Extents{1, 1}}})
                   .Out("y")),
      AllOf(HasSubstr("sum[k0 < 2, k1 < 2]"), Not(HasSubstr("?")), Not(HasSubstr("pad(w"))));
}

TEST(Form, AReshapeLeavesUntouchedAxesPlain) {
  EXPECT_THAT(StagesOf(ModelText()
                           .In("x", {2, 3, 4, 10})
                           .List("s", {0, -1, 2, 5})
                           .Add("Reshape", {"x", "s"}, {"y"})
                           .Out("y")),
              HasSubstr("x[i0, i1 / 4, i1 % 4, i2 * 5 + i3]"));
}

TEST(Form, AWholeScaleReadsNoTable) {
  EXPECT_THAT(StagesOf(ModelText()
                           .In("x", {3, 8})
                           .Weight("s", {2}, {1, 2})
                           .Add("Resize", {"x", "", "s"}, {"y"})
                           .Out("y")),
              HasSubstr("x[i0, i1 / 2]"));
}

TEST(Form, ASmallPowerIsAProduct) {
  EXPECT_THAT(
      StagesOf(
          ModelText().In("x", {3}).Weight("p", {}, {2}).Add("Pow", {"x", "p"}, {"y"}).Out("y")),
      HasSubstr("x[i0] * x[i0]"));
}

TEST(Form, ZeroPointsStayOutOfANarrowProduct) {
  const auto model = ModelText()
                         .In("a", {2, 2}, Type::kU8)
                         .In("b", {2, 2}, Type::kI8)
                         .Weight("za", {2}, {1, 2}, Type::kU8)
                         .Weight("zb", {2}, {-1, 3}, Type::kI8)
                         .Add("MatMulInteger", {"a", "b", "za", "zb"}, {"y"})
                         .Out("y");
  EXPECT_THAT(StagesOf(model), HasSubstr("(i32(a[i0, k0]) * i32(b[k0, i1]))"));
  EXPECT_THAT(model.Run({Ramp(4), Ramp(4)}), ElementsAre(4, 1, 10, 1));
}

TEST(Form, ShapeArithmeticLeavesNoStage) {
  const auto imported = ModelText()
                            .In("x", {2, 3, 4})
                            .List("first", {0})
                            .List("rest", {-1})
                            .Add("Shape", {"x"}, {"shape"})
                            .Add("Gather", {"shape", "first"}, {"batch"})
                            .Add("Concat", {"batch", "rest"}, {"wanted"}, {{"axis", 0}})
                            .Add("Identity", {"x"}, {"same"})
                            .Add("Reshape", {"same", "wanted"}, {"y"})
                            .Out("y")
                            .Import();
  ASSERT_TRUE(imported.ok());
  EXPECT_EQ(imported->model.program.stages.size(), 2);
  EXPECT_THAT(imported->model.origins, ElementsAre("", "y (Reshape)"));
}

TEST(Form, OnlySmallConstantsAreFolded) {
  const auto stages = [](int extent) {
    return ModelText()
        .In("x", {extent, extent})
        .Weight("w", {extent, extent}, Ramp(extent * extent))
        .Add("Transpose", {"w"}, {"t"})
        .Add("Add", {"x", "t"}, {"y"})
        .Out("y")
        .Import()
        ->model.program.stages.size();
  };
  EXPECT_EQ(stages(4), 3);
  EXPECT_EQ(stages(100), 4);
}

}  // namespace
}  // namespace hone::onnx
