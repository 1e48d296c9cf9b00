// Files, signatures, graphs and limits.
#include <gmock/gmock.h>

#include "core/onnx/limits.h"
#include "tests/onnx/model.h"

namespace hone::onnx {
namespace {

using ir::Type;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

ModelText Scaling() {
  return ModelText().In("x", {2}).Weight("w", {2}, {3, 4}).Add("Mul", {"x", "w"}, {"y"}).Out("y");
}

Names ParameterNames(const ir::Program& program) {
  Names names;
  for (int id : program.parameters) names.push_back(program.stages[id].name);
  return names;
}

TEST(Import, ListsEveryUnsupportedOperatorFirst) {
  EXPECT_EQ(ModelText()
                .In("x", {-1})
                .Add("Det", {"x"}, {"a"})
                .Add("Unique", {"a"}, {"b"})
                .Add("Det", {"b"}, {"c"})
                .Add("NonZero", {"c"}, {"y"})
                .Add("Bernoulli", {"x"}, {"dead"})
                .Out("y")
                .Refusal(),
            "<model>: these operators are not supported:\n"
            "  Det, in a (Det), c (Det)\n"
            "  NonZero, in y (NonZero)\n"
            "  Unique, in b (Unique)");
}

TEST(Import, RefusesWhatItWouldMisread) {
  const auto start = ModelText().In("x", {2}).In("n", {2}, Type::kI32).In("long", {3}).Out("y");
  const auto refusal = [&](const std::string& op, const Names& inputs) {
    return ModelText(start).Add(op, inputs, {"y"}).Refusal();
  };
  EXPECT_THAT(refusal("Add", {"x", "n"}), HasSubstr("y (Add): its operands have different types"));
  EXPECT_THAT(refusal("Add", {"x", "long"}), HasSubstr("[2] and [3] do not broadcast"));
  EXPECT_THAT(refusal("Add", {"x"}), HasSubstr("input 1 is missing"));
  EXPECT_THAT(refusal("", {"x"}), HasSubstr("one with no name, in y"));
  EXPECT_THAT(refusal("Exp", {"n"}), HasSubstr("operands of type i32"));
  EXPECT_THAT(refusal("Exp", {"x", "x"}), HasSubstr("at most 1"));
  EXPECT_THAT(refusal("Exp", {"ghost"}), HasSubstr("nothing defines the tensor 'ghost'"));
  EXPECT_THAT(ModelText(start).Add("Exp", {"x"}, {"y"}, {{"base", 2}}).Refusal(),
              HasSubstr("attribute base is not supported"));
  EXPECT_THAT(ModelText(start).Add("Exp", {"x"}, {"z", "y"}).Refusal(),
              HasSubstr("'y' of z (Exp) is not supported"));
  EXPECT_THAT(ModelText(99).In("x", {2}).Add("Exp", {"x"}, {"y"}).Out("y").Refusal(),
              HasSubstr("Exp of opset 99"));
}

TEST(File, IsRefusedWhereverItIsCut) {
  const std::string bytes = Scaling().proto.SerializeAsString();
  for (size_t size = 0; size < bytes.size(); ++size) {
    const absl::Status status = Import(bytes.substr(0, size), {.file_name = "cut.onnx"}).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << size;
    EXPECT_THAT(status.ToString(), AllOf(HasSubstr("cut.onnx: "), HasSubstr("truncated")));
  }
  EXPECT_THAT(Import("kernel k(X: f32[1])").status().ToString(), HasSubstr("not an ONNX model"));
}

TEST(File, IsRefusedIfATensorDoesNotFitItsShape) {
  ModelText model = Scaling();
  model.proto.mutable_graph()->mutable_initializer(0)->mutable_raw_data()->pop_back();
  EXPECT_THAT(model.Refusal(), HasSubstr("the tensor 'w': it has 7 bytes"));
}

TEST(File, ExternalDataMustBeThereInFull) {
  ModelText model = Scaling();
  auto& tensor = *model.proto.mutable_graph()->mutable_initializer(0);
  const std::string weights = tensor.raw_data();
  tensor.clear_raw_data();
  tensor.set_data_location(::onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair("location", "w.bin"), {"offset", "3"}}) {
    auto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  EXPECT_THAT(model.Refusal(), HasSubstr("the file 'w.bin', is missing"));
  EXPECT_THAT(model.Refusal({.files = {{"w.bin", weights}}}), HasSubstr("'w.bin' is too short"));
  std::string file = "pad" + weights;
  const auto imported = model.Import({.files = {{"w.bin", file}}});
  ASSERT_TRUE(imported.ok());
  file.assign(file.size(), '\0');
  EXPECT_EQ(imported->model.weights.begin()->second.bytes, weights);
}

TEST(Signature, AnOpenDimensionMustBeBound) {
  auto model = ModelText().In("x", {-1, -1}).Add("Relu", {"x"}, {"y"}).Out("y");
  auto& type = *model.proto.mutable_graph()->mutable_input(0)->mutable_type();
  type.mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_dim_param("batch");
  EXPECT_THAT(model.Refusal(), HasSubstr("--dim batch=N,x.1=N"));
  EXPECT_THAT(model.Refusal({.dimensions = {{"size", 1}}}),
              HasSubstr("no dimension 'size'; it has batch, x.1"));
  EXPECT_THAT(model.Refusal({.dimensions = {{"batch", 0}}}), HasSubstr("must be positive"));
  const Input given{Type::kF32, {2, 5}};
  EXPECT_THAT(model.Import({.inputs = {{"x", given}}})->dimensions,
              ElementsAre(Pair("batch", 2), Pair("x.1", 5)));
  EXPECT_THAT(model.Refusal({.dimensions = {{"batch", 3}}, .inputs = {{"x", given}}}),
              HasSubstr("but batch is 3"));
  EXPECT_THAT(model.Refusal({.inputs = {{"x", {Type::kF64, {2, 5}}}}}), HasSubstr("must be f32"));
  EXPECT_THAT(model.Refusal({.inputs = {{"z", given}}}), HasSubstr("no input 'z'; it has x"));
}

TEST(Signature, AnInputThatFixesAShapeIsBoundAndStaysAParameter) {
  const auto model = ModelText()
                         .In("x", {6})
                         .In("s", {2}, Type::kI64)
                         .Add("Abs", {"s"}, {"t"})
                         .Add("Reshape", {"x", "t"}, {"y"})
                         .Out("y");
  EXPECT_THAT(model.Refusal(), HasSubstr("y (Reshape): it needs the values of the input 's'"));
  const reference::Tensor shape = TensorOf(Type::kI64, {2}, {-3, 2});
  const auto imported = model.Import({.inputs = {{"s", AsInput(shape)}}});
  ASSERT_TRUE(imported.ok());
  EXPECT_THAT(ParameterNames(imported->model.program), ElementsAre("x", "s", "y"));
  EXPECT_THAT(ir::Shape(imported->model.program.stages.back()), ElementsAre(3, 2));
}

TEST(Signature, ListsInputsThenWeightsThenOutputs) {
  const auto imported = Scaling()
                            .In("w", {2})
                            .In("unused", {})
                            .Weight("spare", {2}, {1, 2})
                            .Add("Identity", {"y"}, {"again"})
                            .Out("again")
                            .Out("x")
                            .Out("w")
                            .Import({.file_name = "models/net.onnx"});
  ASSERT_TRUE(imported.ok());
  EXPECT_EQ(imported->model.program.name, "net");
  EXPECT_THAT(ParameterNames(imported->model.program),
              ElementsAre("x", "unused", "w.2", "y", "again", "x.2", "w"));
  const std::vector inputs = {TensorOf(Type::kF32, {2}, {1, 2}), TensorOf(Type::kF32, {}, {0})};
  const auto outputs = Evaluate(imported->model, reference::Views(inputs));
  ASSERT_TRUE(outputs.ok());
  EXPECT_THAT(Numbers((*outputs)[1]), ElementsAre(3, 8));
  EXPECT_THAT(Numbers((*outputs)[2]), ElementsAre(1, 2));
  EXPECT_THAT(Numbers((*outputs)[3]), ElementsAre(3, 4));
}

TEST(Signature, NamesMustBePrintable) {
  EXPECT_TRUE(Scaling().In("größe 尺寸", {1}).Import().ok());
  for (const char* name : {"a\nb", "\xff", "\xc0\x80", "\xed\xa0\x80", "\xe5\xb0"})
    EXPECT_THAT(Scaling().In(name, {1}).Refusal(), HasSubstr("not printable UTF-8"));
}

TEST(Graph, NodesMayComeInAnyOrderButNotInACycle) {
  const auto model = ModelText().In("x", {1}).Add("Neg", {"a"}, {"y"}).Out("y");
  EXPECT_THAT(ModelText(model).Add("Abs", {"x"}, {"a"}).Run({{2}}), ElementsAre(-2));
  EXPECT_THAT(ModelText(model).Add("Abs", {"y"}, {"a"}).Refusal(), HasSubstr("a cycle through"));
  EXPECT_THAT(ModelText(model).Add("Abs", {"x"}, {"y"}).Refusal(),
              HasSubstr("'y' is defined twice"));
}

TEST(Graph, AConstantConditionChoosesABranch) {
  const auto run = [](double condition) {
    const auto branch = [](const char* op) {
      return ModelText().Add(op, {"outer"}, {"y"}).Out("y").proto.graph();
    };
    return ModelText()
        .In("x", {1})
        .Weight("c", {}, {condition}, Type::kBool)
        .Add("If", {"c"}, {"y"}, {{"then_branch", branch("Neg")}, {"else_branch", branch("Sqrt")}})
        .Add("Abs", {"x"}, {"outer"})
        .Out("y")
        .Run({{-9}});
  };
  EXPECT_THAT(run(1), ElementsAre(-9));
  EXPECT_THAT(run(0), ElementsAre(3));
}

// Adds the function `name`, from x to y, with the nodes of `body`.
::onnx::FunctionProto& Define(ModelText& model, const std::string& name, const ModelText& body) {
  auto& function = *model.proto.add_functions();
  function.set_name(name);
  function.add_input("x");
  function.add_output("y");
  *function.mutable_node() = body.proto.graph().node();
  return function;
}

TEST(Graph, AFunctionTakesItsCallersAttributesOrItsDefaults) {
  auto model = ModelText()
                   .In("x", {1})
                   .Add("Leak", {"x"}, {"a"}, {{"slope", 3.0F}})
                   .Add("Leak", {"a"}, {"y"})
                   .Out("y");
  auto& function =
      Define(model, "Leak", ModelText().Add("LeakyRelu", {"x"}, {"y"}, {{"alpha", 0.0F}}));
  function.mutable_node(0)->mutable_attribute(0)->set_ref_attr_name("slope");
  auto fallback = model.proto.graph().node(0).attribute(0);
  fallback.set_f(5);
  constexpr int kDefaultsField = 11;
  function.mutable_unknown_fields()->AddLengthDelimited(kDefaultsField,
                                                        fallback.SerializeAsString());
  EXPECT_THAT(model.Run({{-1}}), ElementsAre(-15));
}

TEST(Limits, ALongChainInReverseOrderIsImported) {
  constexpr int kLength = 20'000;
  auto model = ModelText().In("0", {2}).Out(std::to_string(kLength));
  for (int n = kLength; n > 0; --n) model.Add("Neg", {std::to_string(n - 1)}, {std::to_string(n)});
  EXPECT_THAT(model.Run({{1, -2}}), ElementsAre(1, -2));
}

TEST(Limits, FunctionsMayNotExpandWithoutEnd) {
  auto model = ModelText().In("x", {1}).Add("F0", {"x"}, {"y"}).Out("y");
  ModelText endless = model;
  Define(endless, "F0", model);
  EXPECT_THAT(endless.Refusal(), HasSubstr("nest more than 32 deep"));

  ModelText padding = ModelText().Add("Identity", {"x"}, {"y"});
  for (int n = 0; n < 1000; ++n) padding.Add("Identity", {"x"}, {absl::StrCat("dead", n)});
  Define(model, "F20", padding);
  for (int n = 0; n < 20; ++n) {
    const std::string next = absl::StrCat("F", n + 1);
    Define(model, absl::StrCat("F", n),
           ModelText().Add(next, {"x"}, {"a"}).Add(next, {"a"}, {"y"}));
  }
  EXPECT_THAT(model.Refusal(), HasSubstr(absl::StrCat("more than ", kMaxNodes, " nodes")));
}

TEST(Limits, AShapeMustBeOfModestRankAndSize) {
  const auto expand = [](const Extents& shape) {
    return ModelText()
        .In("x", {1})
        .List("s", shape)
        .Add("Expand", {"x", "s"}, {"y"})
        .Out("y")
        .Refusal();
  };
  EXPECT_THAT(expand(Extents(9, 2)), HasSubstr("rank 9, and the most is 8"));
  EXPECT_THAT(expand(Extents(3, int64_t{1} << 32)), HasSubstr("too large"));
  EXPECT_THAT(expand({-2}), HasSubstr("negative extent"));
  EXPECT_THAT(expand({0}), HasSubstr("the output 'y': its shape is [0]"));
}

TEST(Limits, AShapeMayNotTakeEndlessWork) {
  EXPECT_THAT(ModelText()
                  .In("x", {1})
                  .List("one", {1})
                  .List("many", {int64_t{1} << 36})
                  .Add("Range", {"one", "many", "one"}, {"all"})
                  .Add("ReduceMin", {"all"}, {"s"})
                  .Add("Reshape", {"x", "s"}, {"y"})
                  .Out("y")
                  .Refusal(),
              HasSubstr("too much work"));
}

}  // namespace
}  // namespace hone::onnx
