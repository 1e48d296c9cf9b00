#include "core/emit/describe.h"

#include <map>

#include "core/ir/sizes.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/raw_ostream.h"

namespace hone::emit {
namespace {

namespace json = llvm::json;

json::Value DescribeSize(const ir::Expr& size, absl::Span<const ir::Dimension> dimensions) {
  static const std::map<ir::Op, const char*> kOperators = {
      {ir::Op::kAdd, "+"}, {ir::Op::kSub, "-"},   {ir::Op::kMul, "*"},  {ir::Op::kDiv, "/"},
      {ir::Op::kMod, "%"}, {ir::Op::kMin, "min"}, {ir::Op::kMax, "max"}};
  if (!ir::HasDimension(size)) return ir::Evaluate(size, {});
  if (size->op == ir::Op::kDimension) return dimensions[size->id].name;
  if (size->op == ir::Op::kNegate) return DescribeSize(0 - size[0], dimensions);
  return json::Array{kOperators.at(size->op), DescribeSize(size[0], dimensions),
                     DescribeSize(size[1], dimensions)};
}

}  // namespace

std::string Describe(const lower::LoopProgram& program, const target::Target& target, int threads) {
  json::Array tensors;
  for (const lower::Parameter& parameter : program.parameters) {
    const char* role = parameter.role == ir::Role::kOutput  ? "output"
                       : parameter.role == ir::Role::kInput ? "input"
                                                            : "constant";
    json::Array shape;
    for (const ir::Expr& extent : parameter.shape)
      shape.push_back(DescribeSize(extent, program.dimensions));
    tensors.push_back(json::Object{{"name", parameter.name},
                                   {"role", role},
                                   {"type", std::string(ir::Name(parameter.type))},
                                   {"shape", std::move(shape)}});
  }
  json::Object description{{"kernel", program.name},
                           {"tensors", std::move(tensors)},
                           {"target", target.name},
                           {"threads", threads},
                           {"version", HONE_VERSION}};
  json::Array dimensions;
  for (const auto& [name, range] : program.dimensions)
    dimensions.push_back(json::Object{{"name", name}, {"min", range.min}, {"max", range.max}});
  if (!dimensions.empty()) description["dimensions"] = std::move(dimensions);
  std::string text;
  llvm::raw_string_ostream(text) << json::Value(std::move(description));
  return text;
}

}  // namespace hone::emit
