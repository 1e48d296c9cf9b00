// ONNX's own tests, from the distribution's libonnx-testdata, through the interpreter.
#include <gmock/gmock.h>
#include <onnx/onnx_pb.h>

#include <cmath>
#include <filesystem>
#include <iostream>
#include <random>

#include "tests/onnx/model.h"

namespace hone::onnx {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::StartsWith;

constexpr std::string_view kTestData = "/usr/share/libonnx-testdata/data";

// The tensors input_0.pb, input_1.pb, ... or the like. Those that are no tensor of Hone's are
// absent.
std::vector<std::optional<reference::Tensor>> ReadTensors(const fs::path& test,
                                                          const char* prefix) {
  std::vector<std::optional<reference::Tensor>> tensors;
  while (true) {
    const fs::path path = test / "test_data_set_0" / absl::StrCat(prefix, tensors.size(), ".pb");
    if (!fs::exists(path)) return tensors;
    ::onnx::TensorProto proto;
    auto& tensor = tensors.emplace_back();
    if (!proto.ParseFromString(ReadFile(path)) || !proto.has_raw_data()) continue;
    for (int type = 0; type < ir::kTypes.size(); ++type) {
      if (CodeOf(static_cast<ir::Type>(type)) != proto.data_type()) continue;
      const auto bytes = std::as_bytes(std::span(proto.raw_data()));
      tensor = {static_cast<ir::Type>(type),
                {proto.dims().begin(), proto.dims().end()},
                {bytes.begin(), bytes.end()}};
    }
  }
}

// NumPy has no bf16, so the tests store it as u16.
void Reinterpret(reference::Tensor& tensor, bool is_bf16) {
  if (is_bf16 && tensor.type == ir::Type::kU16) tensor.type = ir::Type::kBF16;
}

void ExpectClose(const reference::Tensor& actual, reference::Tensor expected) {
  Reinterpret(expected, actual.type == ir::Type::kBF16);
  ASSERT_EQ(Name(actual.type), Name(expected.type));
  ASSERT_EQ(actual.shape, expected.shape);
  // The tests round to bf16 by truncating.
  const double tolerance = !IsFloat(actual.type)            ? 0
                           : actual.type == ir::Type::kBF16 ? 0x1p-7
                                                            : 1e-3;
  const std::vector<double> got = Numbers(actual);
  const std::vector<double> wanted = Numbers(expected);
  for (size_t n = 0; n < got.size(); ++n) {
    if (got[n] == wanted[n] || (std::isnan(got[n]) && std::isnan(wanted[n]))) continue;
    ASSERT_NEAR(got[n], wanted[n], tolerance * (std::abs(wanted[n]) + 1e-3)) << "element " << n;
  }
}

struct NodeTest {
  ::onnx::ModelProto model;
  std::map<std::string, reference::Tensor> inputs;
};

NodeTest ReadTest(const fs::path& test) {
  NodeTest read;
  EXPECT_TRUE(read.model.ParseFromString(ReadFile(test / "model.onnx")));
  std::set<std::string> constants;
  for (const auto& tensor : read.model.graph().initializer()) constants.insert(tensor.name());

  auto tensors = ReadTensors(test, "input_");
  size_t position = 0;
  for (auto& input : *read.model.mutable_graph()->mutable_input()) {
    if (constants.contains(input.name())) continue;
    auto& tensor = tensors.at(position++);
    if (!tensor || !input.type().has_tensor_type()) continue;
    const auto& declared = input.type().tensor_type();
    Reinterpret(*tensor, declared.elem_type() == CodeOf(ir::Type::kBF16));
    // CastLike's tests declare a shape that their `like`, which only gives a type, does not have.
    if (input.name() == "like") input.mutable_type()->mutable_tensor_type()->clear_shape();
    read.inputs[input.name()] = *tensor;
  }
  return read;
}

Options OptionsOf(const fs::path& test, const NodeTest& read) {
  Options options{.file_name = test.filename()};
  for (const auto& [name, tensor] : read.inputs) options.inputs[name] = AsInput(tensor);
  return options;
}

// Whether the test is imported. One that is must give the right values.
bool Passes(const fs::path& test) {
  SCOPED_TRACE(test.filename().string());
  const NodeTest read = ReadTest(test);
  const ::onnx::ModelProto& model = read.model;
  const Options options = OptionsOf(test, read);
  std::vector<reference::TensorView> inputs;
  for (const auto& input : model.graph().input()) {
    if (read.inputs.contains(input.name())) inputs.push_back(read.inputs.at(input.name()).view());
  }
  const auto imported = Import(model.SerializeAsString(), options);
  if (!imported.ok()) {
    std::cout << imported.status().message() << '\n';
    EXPECT_TRUE(absl::IsInvalidArgument(imported.status()));
    EXPECT_THAT(std::string(imported.status().message()),
                AllOf(StartsWith(options.file_name), testing::HasSubstr(" supported")));
    return false;
  }
  const auto outputs = Evaluate(imported->model, inputs);
  const auto expected = ReadTensors(test, "output_");
  if (!outputs.ok() || outputs->size() != expected.size()) {
    ADD_FAILURE() << outputs.status();
    return false;
  }
  for (size_t n = 0; n < expected.size(); ++n) ExpectClose((*outputs)[n], expected[n].value());
  return true;
}

// How many of a folder's tests pass, and how many there are.
std::pair<int, int> RunFolder(const char* folder) {
  const std::set<fs::path> tests(fs::directory_iterator(fs::path(kTestData) / folder), {});
  return {std::ranges::count_if(tests, Passes), tests.size()};
}

TEST(OnnxTests, EveryNodeTestPassesOrIsRefused) {
  const auto [passed, count] = RunFolder("node");
  std::cout << passed << " of " << count << " pass\n";
  EXPECT_GE(passed, 815);
}

TEST(OnnxTests, EveryTestOfPyTorchsLayersPassesOrIsRefused) {
  EXPECT_GE(RunFolder("pytorch-converted").first, 69);
}

// Whether the test is imported with `range` for each axis of its inputs that has this extent. One
// that is not must say why.
bool Opens(const fs::path& test, NodeTest read, int64_t extent, ir::Interval range) {
  SCOPED_TRACE(
      absl::StrCat(test.filename().string(), " with ", ir::RangeText(range), " for ", extent));
  for (auto& input : *read.model.mutable_graph()->mutable_input()) {
    const auto tensor = read.inputs.find(input.name());
    if (tensor == read.inputs.end() || !std::ranges::contains(tensor->second.shape, extent))
      continue;
    auto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
    shape.clear_dim();
    for (const int64_t each : tensor->second.shape)
      each == extent ? shape.add_dim()->set_dim_param("n") : shape.add_dim()->set_dim_value(each);
    read.inputs.erase(tensor);
  }
  Options options = OptionsOf(test, read);
  options.ranges["n"] = range;
  const std::string bytes = read.model.SerializeAsString();
  const auto imported = Import(bytes, options);
  if (!imported.ok()) {
    EXPECT_THAT(std::string(imported.status().message()),
                testing::AnyOf(testing::EndsWith("(n is " + ir::RangeText(range) + ")"),
                               testing::HasSubstr("needs the values of the input")));
    return false;
  }
  for (int64_t size = range.min; size <= range.max; ++size)
    ExpectSameWhenBound(bytes, options, imported->model, {size}, read.inputs);
  return true;
}

TEST(OnnxTests, WithAnOpenDimensionAreRightAtEverySizeOrRefused) {
  constexpr int64_t kMostElements = 400;
  std::mt19937 random(1);
  int opened = 0;
  const fs::directory_iterator folder(fs::path(kTestData) / "node");
  for (const fs::path& test : std::set<fs::path>(folder, {})) {
    if (random() % 3 != 0) continue;
    const NodeTest read = ReadTest(test);
    Extents extents;
    int64_t elements = 0;
    for (const auto& [name, tensor] : read.inputs) {
      extents.append_range(tensor.shape);
      elements += tensor.view().size();
    }
    if (extents.empty() || elements > kMostElements ||
        !Import(read.model.SerializeAsString(), OptionsOf(test, read)).ok())
      continue;
    const int64_t extent = extents[random() % extents.size()];
    opened += Opens(test, read, extent, {1, extent + 1}) ||
              Opens(test, read, extent, {extent, extent + 2});
  }
  EXPECT_GE(opened, 228);
}

}  // namespace
}  // namespace hone::onnx
