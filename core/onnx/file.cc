#include "core/onnx/file.h"

#include <onnx/onnx_pb.h>

#include <array>
#include <limits>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/onnx/limits.h"
#include "core/onnx/refusal.h"

namespace hone::onnx {
namespace {

namespace pb = ::onnx;
template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;
using Opsets = std::map<std::string, int64_t>;

// Fields that are newer than the distribution's onnx.proto.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

struct Storage {
  pb::ModelProto model;
  std::vector<std::unique_ptr<pb::AttributeProto>> defaults;
  const std::map<std::string, std::string_view>* external;
  std::map<std::string, ir::Weight> copies;  // Of external files.
};

std::vector<std::string> NewerField(const google::protobuf::UnknownFieldSet& fields, int number) {
  std::vector<std::string> values;
  for (int n = 0; n < fields.field_count(); ++n) {
    const google::protobuf::UnknownField& field = fields.field(n);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED)
      values.emplace_back(field.length_delimited());
  }
  return values;
}

std::string DomainOf(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string QualifiedName(const std::string& domain, const std::string& name,
                          const std::vector<std::string>& overload) {
  return absl::StrCat(DomainOf(domain), DomainOf(domain).empty() ? "" : ".", name,
                      overload.empty() || overload[0].empty() ? "" : ":" + overload[0]);
}

ir::Weight ExternalBytes(const pb::TensorProto& proto, uint64_t size, Storage& storage) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = size;
  for (const pb::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    Require(absl::SimpleAtoi(entry.value(), entry.key() == "offset" ? &offset : &length),
            "the %s of its external data is not a count", entry.key());
  }
  const auto file = storage.external->find(location);
  Require(file != storage.external->end(), "its external data, the file '%s', is missing",
          Printable(location));
  Require(length == size, "its external data has %d bytes, and its shape needs %d", length, size);
  const uint64_t available = file->second.size();
  Require(offset <= available && size <= available - offset,
          "the file '%s' is too short: it has %d bytes, and %d are needed from offset %d",
          Printable(location), available, size, offset);
  ir::Weight& copy = storage.copies[location];
  if (!copy.owner) copy = Own(std::string(file->second));
  return {copy.bytes.substr(offset, size), copy.owner};
}

// The elements of a tensor that are in a list of numbers. A narrow one fills the low bytes of its.
ir::Weight ListedBytes(const pb::TensorProto& proto, Type type,
                       const std::shared_ptr<Storage>& storage) {
  const auto view = [](const auto& list) {
    return std::pair(std::string_view(reinterpret_cast<const char*>(list.data()),
                                      list.size() * sizeof(*list.data())),
                     sizeof(*list.data()));
  };
  const auto [bytes, width] = type == Type::kF32                         ? view(proto.float_data())
                              : type == Type::kF64                       ? view(proto.double_data())
                              : type == Type::kI64                       ? view(proto.int64_data())
                              : type == Type::kU32 || type == Type::kU64 ? view(proto.uint64_data())
                                                                         : view(proto.int32_data());
  if (width == Bytes(type)) return {bytes, storage};
  std::string narrow;
  for (size_t at = 0; at < bytes.size(); at += width) narrow += bytes.substr(at, Bytes(type));
  return Own(std::move(narrow));
}

Tensor Decode(const pb::TensorProto& proto, const std::shared_ptr<Storage>& storage) try {
  Tensor tensor{TypeOfCode(proto.data_type()), {proto.dims().begin(), proto.dims().end()}};
  CheckShape(tensor.shape);
  const int64_t size = Count(tensor.shape).most() * Bytes(tensor.type);
  if (proto.data_location() == pb::TensorProto::EXTERNAL) {
    tensor.data = ExternalBytes(proto, size, *storage);
  } else if (proto.has_raw_data()) {
    tensor.data = {proto.raw_data(), storage};
  } else {
    tensor.data = ListedBytes(proto, tensor.type, storage);
  }
  Require(tensor.data.bytes.size() == size, "it has %d bytes, and its shape %s needs %d",
          tensor.data.bytes.size(), Text(tensor.shape), size);
  return tensor;
} catch (const Refusal& refusal) {
  Refuse("the tensor '%s': %s", Printable(proto.name()), refusal.message);
}

class ProtoReader {
 public:
  ProtoReader(std::shared_ptr<Storage> storage, const Repeated<pb::OperatorSetIdProto>& imports,
              Opsets inherited = {})
      : storage_(std::move(storage)), opsets_(std::move(inherited)) {
    for (const pb::OperatorSetIdProto& opset : imports)
      opsets_[DomainOf(opset.domain())] = opset.version();
  }

  int64_t Opset(const std::string& domain) const {
    const auto found = opsets_.find(DomainOf(domain));
    return found == opsets_.end() ? 0 : found->second;
  }

  Graph ReadGraph(const pb::GraphProto& proto) const {
    Require(proto.sparse_initializer().empty(), "sparse initializers are not supported");
    Graph graph{.nodes = ReadNodes(proto.node())};
    for (const pb::TensorProto& tensor : proto.initializer()) {
      Require(graph.initializers.emplace(tensor.name(), Stored(tensor)).second,
              "two initializers are called '%s'", Printable(tensor.name()));
    }
    for (const pb::ValueInfoProto& input : proto.input()) {
      if (!graph.initializers.contains(input.name())) graph.inputs.push_back(ReadInput(input));
    }
    for (const pb::ValueInfoProto& output : proto.output()) graph.outputs.push_back(output.name());
    return graph;
  }

  Graph ReadFunction(const pb::FunctionProto& proto) const {
    Graph graph{.nodes = ReadNodes(proto.node()),
                .outputs = {proto.output().begin(), proto.output().end()}};
    for (const std::string& input : proto.input()) graph.inputs.push_back({input});
    for (const std::string& bytes : NewerField(proto.unknown_fields(), kFunctionDefaultsField)) {
      auto& attribute = *storage_->defaults.emplace_back(std::make_unique<pb::AttributeProto>());
      Require(attribute.ParseFromString(bytes), "the function %s has an invalid attribute",
              Printable(proto.name()));
      graph.defaults[attribute.name()] = ReadAttribute(attribute);
    }
    return graph;
  }

 private:
  StoredTensor Stored(const pb::TensorProto& proto) const {
    return [&proto, storage = storage_] { return Decode(proto, storage); };
  }

  static Declaration ReadInput(const pb::ValueInfoProto& proto) {
    const pb::TypeProto::Tensor& tensor = proto.type().tensor_type();
    Declaration input{proto.name(), tensor.elem_type()};
    if (!tensor.has_shape()) return input;
    input.shape.emplace();
    for (const pb::TensorShapeProto::Dimension& dim : tensor.shape().dim())
      input.shape->push_back({dim.has_dim_value() ? dim.dim_value() : -1, dim.dim_param()});
    return input;
  }

  std::shared_ptr<const Attribute> ReadAttribute(const pb::AttributeProto& proto) const {
    using enum Attribute::Kind;
    Attribute attribute;
    switch (proto.type()) {
      case pb::AttributeProto::INT:
        attribute = {.kind = kInteger, .integers = {proto.i()}};
        break;
      case pb::AttributeProto::INTS:
        attribute = {.kind = kIntegers, .integers = {proto.ints().begin(), proto.ints().end()}};
        break;
      case pb::AttributeProto::FLOAT:
        attribute = {.kind = kReal, .reals = {proto.f()}};
        break;
      case pb::AttributeProto::FLOATS:
        attribute = {.kind = kReals, .reals = {proto.floats().begin(), proto.floats().end()}};
        break;
      case pb::AttributeProto::STRING:
        attribute = {.kind = kText, .texts = {proto.s()}};
        break;
      case pb::AttributeProto::STRINGS:
        attribute = {.kind = kText, .texts = {proto.strings().begin(), proto.strings().end()}};
        break;
      case pb::AttributeProto::TENSOR:
        attribute = {.kind = kTensor, .tensor = Stored(proto.t())};
        break;
      case pb::AttributeProto::GRAPH:
        attribute = {.kind = kGraph, .graph = std::make_shared<Graph>(ReadGraph(proto.g()))};
        break;
      default:
        break;
    }
    attribute.reference = proto.ref_attr_name();
    return std::make_shared<Attribute>(std::move(attribute));
  }

  std::vector<Node> ReadNodes(const Repeated<pb::NodeProto>& protos) const {
    Require(protos.size() <= kMaxNodes, "it has %d nodes, and the most is %d", protos.size(),
            kMaxNodes);
    std::vector<Node> nodes;
    for (const pb::NodeProto& proto : protos) {
      Node& node = nodes.emplace_back();
      node.op = QualifiedName(proto.domain(), proto.op_type(),
                              NewerField(proto.unknown_fields(), kNodeOverloadField));
      const bool named = !proto.name().empty() || proto.output().empty();
      node.label = absl::StrCat(Printable(named ? proto.name() : proto.output(0)), " (",
                                Printable(proto.op_type()), ")");
      node.opset = Opset(proto.domain());
      node.inputs = {proto.input().begin(), proto.input().end()};
      node.outputs = {proto.output().begin(), proto.output().end()};
      for (const pb::AttributeProto& attribute : proto.attribute())
        node.attributes[attribute.name()] = ReadAttribute(attribute);
    }
    return nodes;
  }

  std::shared_ptr<Storage> storage_;
  Opsets opsets_;
};

}  // namespace

File Parse(std::string_view bytes, const std::map<std::string, std::string_view>& external) {
  Require(bytes.size() <= std::numeric_limits<int>::max(),
          "an ONNX file holds at most 2 GiB; save the weights as external data");
  const auto storage = std::make_shared<Storage>();
  storage->external = &external;
  Require(storage->model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "it is truncated, or is not an ONNX model");
  const pb::ModelProto& model = storage->model;
  Require(model.has_graph(), "it has no graph: it is truncated, or is not an ONNX model");
  Require(!model.opset_import().empty(), "it names no opset: it is truncated, or is not valid");
  const ProtoReader reader(storage, model.opset_import());
  File file{reader.ReadGraph(model.graph())};
  for (const pb::FunctionProto& function : model.functions()) {
    const std::string name =
        QualifiedName(function.domain(), function.name(),
                      NewerField(function.unknown_fields(), kFunctionOverloadField));
    file.functions[name] = ProtoReader(storage, function.opset_import(), {{"", reader.Opset("")}})
                               .ReadFunction(function);
  }
  return file;
}

Type TypeOfCode(int64_t code) {
  using enum Type;
  struct Row {
    std::string_view name;
    std::optional<Type> type;
  };
  static constexpr auto kRows = std::to_array<Row>(
      {{"undefined"},      {"", kF32},  {"", kU8},        {"", kI8},          {"", kU16},
       {"", kI16},         {"", kI32},  {"", kI64},       {"string"},         {"", kBool},
       {"", kF16},         {"", kF64},  {"", kU32},       {"", kU64},         {"complex64"},
       {"complex128"},     {"", kBF16}, {"float8e4m3fn"}, {"float8e4m3fnuz"}, {"float8e5m2"},
       {"float8e5m2fnuz"}, {"uint4"},   {"int4"},         {"float4e2m1"}});
  Require(code >= 0 && code < std::ssize(kRows), "the type with code %d is not supported", code);
  Require(kRows[code].type.has_value(), "the type %s is not supported", kRows[code].name);
  return *kRows[code].type;
}

}  // namespace hone::onnx
