#include "core/onnx/operators.h"

#include <map>

namespace hone::onnx {
namespace {

constexpr Family kFamilies[] = {
    {"Element-wise", ElementwiseOperators},
    {"Activations", ActivationOperators},
    {"Shapes and constants", ShapeOperators},
    {"Moving data", MovementOperators},
    {"Indexing by data", GatherOperators},
    {"Reductions", ReductionOperators},
    {"Normalisations", NormalisationOperators},
    {"Products", ProductOperators},
    {"Convolution and pooling", WindowOperators},
    {"Resizing", ResizeOperators},
    {"Sampling", SamplingOperators},
    {"Quantisation", QuantisationOperators},
    {"Attention", AttentionOperators},
    {"Recurrent layers", RecurrentOperators},
    {"Losses", LossOperators},
};

}  // namespace

std::span<const Family> Families() { return kFamilies; }

const Operator* FindOperator(std::string_view name) {
  static const auto by_name = [] {
    std::map<std::string_view, const Operator*> all;
    for (const Family& family : kFamilies) {
      for (const Operator& row : family.operators()) all[row.name] = &row;
    }
    return all;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace hone::onnx
