#include "tests/onnx/model.h"

#include <gmock/gmock.h>

#include <fstream>
#include <ranges>
#include <sstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "core/ir/validate.h"
#include "core/reference/inputs.h"
#include "core/reference/interpreter.h"

namespace hone::onnx {

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(text).str();
}

int CodeOf(ir::Type type) {
  using P = ::onnx::TensorProto;
  constexpr int kCodes[] = {P::BOOL,     P::INT8,   P::INT16,  P::INT32,  P::INT64,
                            P::UINT8,    P::UINT16, P::UINT32, P::UINT64, P::FLOAT16,
                            P::BFLOAT16, P::FLOAT,  P::DOUBLE};
  return kCodes[static_cast<int>(type)];
}

reference::Tensor TensorOf(ir::Type type, const Extents& shape,
                           const std::vector<double>& numbers) {
  reference::Tensor tensor{type, shape, std::vector<std::byte>(numbers.size() * Bytes(type))};
  for (int n = 0; n < numbers.size(); ++n)
    Store(tensor, n, Convert(ir::Type::kF64, type, ir::FromReal(numbers[n])));
  return tensor;
}

std::vector<double> Numbers(const reference::Tensor& tensor) {
  std::vector<double> numbers(tensor.view().size());
  for (int n = 0; n < numbers.size(); ++n) {
    const ir::Scalar element = reference::Load(tensor.type, tensor.bytes.data(), n);
    numbers[n] = ir::ToReal(Convert(tensor.type, ir::Type::kF64, element));
  }
  return numbers;
}

Input AsInput(const reference::Tensor& tensor) {
  return {
      tensor.type, tensor.shape,
      std::string_view(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size())};
}

absl::StatusOr<std::vector<reference::Tensor>> Evaluate(const ir::Model& model,
                                                        std::vector<reference::TensorView> inputs) {
  const std::vector<ir::Stage>& stages = model.program.stages;
  EXPECT_EQ(model.origins.size(), stages.size());
  std::set<std::string> names;
  for (int id = 0; id < stages.size(); ++id) {
    EXPECT_TRUE(names.insert(stages[id].name).second) << stages[id].name;
    EXPECT_EQ(model.origins[id].empty(), !stages[id].computed());
    for (int producer : Producers(stages[id])) EXPECT_LT(producer, id);
  }
  std::vector<reference::Tensor> weights;
  for (const auto& [id, weight] : model.weights) {
    const auto bytes = std::as_bytes(std::span(weight.bytes));
    weights.push_back({stages[id].types[0], ir::Shape(stages[id]), {bytes.begin(), bytes.end()}});
  }
  inputs.append_range(reference::Views(weights));
  return reference::Interpret(model.program, inputs);
}

void ExpectSameWhenBound(std::string_view bytes, Options options, const ir::Model& open,
                         const ir::Sizes& sizes,
                         const std::map<std::string, reference::Tensor>& supplied) {
  SCOPED_TRACE("at " + absl::StrJoin(sizes, ", "));
  ASSERT_EQ(Validate(open.program), absl::OkStatus());
  options.ranges.clear();
  for (int id = 0; id < sizes.size(); ++id)
    options.dimensions[open.program.dimensions.at(id).name] = sizes[id];
  const auto closed = Import(bytes, options);
  ASSERT_TRUE(closed.ok()) << closed.status();
  ir::Model bound = open;
  bound.program = ir::Bind(open.program, sizes);
  ASSERT_EQ(Validate(bound.program), absl::OkStatus());

  std::vector<reference::Tensor> inputs = reference::MakeInputs(closed->model.program, 1, supplied);
  inputs.resize(inputs.size() - closed->model.weights.size());
  const auto expected = Evaluate(closed->model, reference::Views(inputs));
  const auto actual = Evaluate(bound, reference::Views(inputs));
  ASSERT_EQ(actual.status().code(), expected.status().code()) << actual.status();
  if (!expected.ok()) return;
  for (const auto& [got, wanted] : std::views::zip(*actual, *expected)) {
    ASSERT_EQ(got.shape, wanted.shape);
    EXPECT_THAT(Numbers(got), testing::Pointwise(testing::NanSensitiveDoubleEq(), Numbers(wanted)));
  }
}

ModelText::ModelText(int opset) { proto.add_opset_import()->set_version(opset); }

ModelText& ModelText::In(const std::string& name, const Extents& shape, ir::Type type) {
  auto& input = *proto.mutable_graph()->add_input();
  input.set_name(name);
  auto& tensor = *input.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(CodeOf(type));
  auto& dims = *tensor.mutable_shape();
  for (int64_t extent : shape) {
    auto& dim = *dims.add_dim();
    if (extent >= 0) dim.set_dim_value(extent);
  }
  return *this;
}

ModelText& ModelText::Open(const std::string& name, const Names& shape, ir::Type type) {
  In(name, {}, type);
  auto& tensor =
      *proto.mutable_graph()->mutable_input()->rbegin()->mutable_type()->mutable_tensor_type();
  for (const std::string& extent : shape) {
    auto& dim = *tensor.mutable_shape()->add_dim();
    if (int64_t number = 0; absl::SimpleAtoi(extent, &number)) {
      dim.set_dim_value(number);
    } else {
      dim.set_dim_param(extent);
    }
  }
  return *this;
}

ModelText& ModelText::Weight(const std::string& name, const Extents& shape,
                             const std::vector<double>& numbers, ir::Type type) {
  auto& tensor = *proto.mutable_graph()->add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(CodeOf(type));
  for (int64_t extent : shape) tensor.add_dims(extent);
  tensor.set_raw_data(std::string(*AsInput(TensorOf(type, shape, numbers)).bytes));
  return *this;
}

ModelText& ModelText::List(const std::string& name, const Extents& numbers) {
  return Weight(name, {std::ssize(numbers)}, {numbers.begin(), numbers.end()}, ir::Type::kI64);
}

ModelText& ModelText::Add(const std::string& op, const Names& inputs, const Names& outputs,
                          const std::map<std::string, Setting>& attributes) {
  using A = ::onnx::AttributeProto;
  constexpr A::AttributeType kKinds[] = {A::INT, A::FLOAT, A::STRING, A::INTS, A::GRAPH};
  auto& node = *proto.mutable_graph()->add_node();
  node.set_op_type(op);
  for (const std::string& name : inputs) node.add_input(name);
  for (const std::string& name : outputs) node.add_output(name);
  for (const auto& [name, setting] : attributes) {
    A& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(kKinds[setting.index()]);
    if (const auto* value = std::get_if<int>(&setting)) attribute.set_i(*value);
    if (const auto* value = std::get_if<float>(&setting)) attribute.set_f(*value);
    if (const auto* value = std::get_if<std::string>(&setting)) attribute.set_s(*value);
    if (const auto* value = std::get_if<Extents>(&setting))
      attribute.mutable_ints()->Add(value->begin(), value->end());
    if (const auto* value = std::get_if<::onnx::GraphProto>(&setting))
      *attribute.mutable_g() = *value;
  }
  return *this;
}

ModelText& ModelText::Out(const std::string& name) {
  proto.mutable_graph()->add_output()->set_name(name);
  return *this;
}

absl::StatusOr<Imported> ModelText::Import(const Options& options) const {
  return onnx::Import(proto.SerializeAsString(), options);
}

std::string ModelText::Refusal(const Options& options) const {
  const absl::Status status = Import(options).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  EXPECT_TRUE(status.message().find(options.file_name + ": ") == 0) << status;
  return std::string(status.message());
}

std::vector<double> ModelText::Run(const std::vector<std::vector<double>>& inputs) const {
  const auto imported = Import();
  EXPECT_TRUE(imported.ok()) << imported.status();
  if (!imported.ok()) return {};
  const ir::Program& program = imported->model.program;
  std::vector<reference::Tensor> tensors;
  for (const std::vector<double>& numbers : inputs) {
    const ir::Stage& stage = program.stages[program.parameters[tensors.size()]];
    EXPECT_EQ(ElementCount(stage), numbers.size());
    tensors.push_back(TensorOf(stage.types[0], ir::Shape(stage), numbers));
  }
  const auto outputs = Evaluate(imported->model, reference::Views(tensors));
  EXPECT_TRUE(outputs.ok()) << outputs.status();
  return outputs.ok() ? Numbers(outputs->front()) : std::vector<double>();
}

}  // namespace hone::onnx
