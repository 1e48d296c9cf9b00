#include <algorithm>
#include <cmath>

#include "core/graph/passes.h"
#include "core/ir/work.h"

namespace hone::graph {
namespace {

// Larger kernels are slow to build and to search, and are seldom equal to others.
constexpr int kMostStages = 16;
constexpr int kMostConstantStages = 8;
constexpr int kMostProducts = 3;
// A sum of this many terms takes far longer than storing it and loading it again.
constexpr double kManyTerms = 192;

// With each open extent at the geometric middle of its range.
double TypicalBytes(const ir::Stage& stage) {
  auto bytes = static_cast<double>(ir::ByteCount(stage));
  for (const ir::Axis& axis : stage.axes) {
    const ir::Interval range = ir::Facts().Bounds(axis.extent);
    bytes *= std::sqrt(static_cast<double>(range.min) / static_cast<double>(range.max));
  }
  return bytes;
}

// The number of elements is a polynomial of this degree in open sizes.
size_t Degree(const ir::Stage& stage) {
  size_t degree = 0;
  for (const ir::Linear::Term& term : ir::Linear(Elements(stage)).terms)
    degree = std::max(degree, ir::Factors(term.atom).size());
  return degree;
}

// What grows faster counts as larger whatever the ranges, as attention's scores do.
bool IsLarger(const ir::Stage& a, const ir::Stage& b) {
  return Degree(a) > Degree(b) || (Degree(a) == Degree(b) ? ir::ByteCount(a) > ir::ByteCount(b)
                                                          : TypicalBytes(a) > TypicalBytes(b));
}

class Partitioner {
 public:
  Partitioner(const ir::Program& program, const Choices& choices)
      : stages_(program.stages),
        choices_(choices),
        readers_(ir::Readers(program)),
        constant_(ir::ConstantStages(program)),
        kernel_of_(stages_.size(), -1),
        kernels_(stages_.size()) {}

  std::vector<bool> Run() {
    std::vector<bool> stored = StoredConstants();
    for (int id = static_cast<int>(stages_.size()) - 1; id >= 0; --id) {
      const ir::Stage& stage = stages_[id];
      const bool is_output = stage.role == ir::Role::kOutput;
      if (!stage.computed() || constant_[id] || kernel_of_[id] >= 0 ||
          (!is_output && readers_[id].empty()))
        continue;
      const int product = ProductOf(id);
      const bool joins = !is_output && Joins(id, product);
      const int root = joins ? kernel_of_[readers_[id][0]] : id;
      // A tuple cannot pass between kernels, so each of its readers computes it.
      stored[id] = !joins && stage.types.size() == 1;
      Kernel& kernel = kernels_[root];
      kernel.stages += joins || stored[id] ? 1 : kMostStages;
      kernel.operands += Operands(id);
      kernel.reduces |= stage.reduction.has_value() || product >= 0;
      kernel_of_[id] = root;
      if (product < 0) continue;
      kernel_of_[product] = root;
      ++kernel.products;
      kernel.weight_bytes += WeightBytes(product);
    }
    return stored;
  }

 private:
  struct Kernel {
    int stages = 0;
    int operands = 0;
    int products = 0;
    bool reduces = false;
    int64_t weight_bytes = 0;
  };

  // Each kernel that reads a constant stage has a copy of it, so long chains of them are cut.
  std::vector<bool> StoredConstants() const {
    std::vector<bool> stored(stages_.size());
    std::vector<int> sizes(stages_.size());
    for (int id = 0; id < stages_.size(); ++id) {
      if (!constant_[id] || !stages_[id].computed()) continue;
      int64_t size = 1;
      for (const int producer : ir::Producers(stages_[id])) size += sizes[producer];
      stored[id] = size > kMostConstantStages && stages_[id].types.size() == 1;
      sizes[id] = stored[id] ? 0 : std::min<int64_t>(size, kMostConstantStages);
    }
    return stored;
  }

  // The product that stage `id` is, or whose tiles it can finish; else -1.
  int ProductOf(int id) const {
    const ir::Stage& stage = stages_[id];
    if (stage.reduction) return ir::IsProduct(stage) ? id : -1;
    int found = -1;
    for (const ir::Expr& read : ir::Reads(stage)) {
      const ir::Stage& producer = stages_[read->id];
      if (producer.role == ir::Role::kTemporary && readers_[read->id].size() == 1 &&
          !constant_[read->id] && Elements(producer) == Elements(stage) && ir::IsProduct(producer))
        found = std::max(found, read->id);
    }
    return found;
  }

  int Operands(int id) const { return static_cast<int>(ir::Producers(stages_[id]).size()); }

  int64_t WeightBytes(int id) const {
    int64_t bytes = 0;
    for (const int producer : ir::Producers(stages_[id]))
      bytes += constant_[producer] ? ir::ByteCount(stages_[producer]) : 0;
    return bytes;
  }

  // Whether stage `id` has so much to do with its weights that it gains nothing from a chain.
  bool IsLong(int id) const {
    return ir::Evaluations(stages_[id]) >= kManyTerms * ir::ElementCount(stages_[id]) &&
           WeightBytes(id) > 0;
  }

  bool Joins(int id, int product) const {
    const int root = kernel_of_[readers_[id][0]];
    const Kernel& kernel = kernels_[root];
    const auto is_inside = [&](int reader) { return root >= 0 && kernel_of_[reader] == root; };
    if (!std::ranges::all_of(readers_[id], is_inside) || kernel.stages >= kMostStages ||
        kernel.operands + Operands(id) > kMostOperands)
      return false;

    // Made a band at a time, it stays in cache; but each band reads all the weights again.
    const int64_t weights = kernel.weight_bytes + (product < 0 ? 0 : WeightBytes(product));
    const bool bulges = choices_.chains && kernel.reduces && IsLarger(stages_[id], stages_[root]) &&
                        TypicalBytes(stages_[id]) >= static_cast<double>(weights);
    if (product >= 0) {
      const auto slides = [&](int reader) { return Pads(stages_[reader], id) && IsLong(reader); };
      return bulges && kernel.products < kMostProducts && !IsLong(product) &&
             std::ranges::none_of(readers_[id], slides);
    }
    if (kernel.products == 0) return true;
    const std::vector<int> producers = ir::Producers(stages_[id]);
    if (stages_[id].reduction) {
      // A statistic of rows that the kernel reads anyway.
      return std::ranges::any_of(producers, [&](int producer) {
        return readers_[producer].size() <= kMostStages &&
               std::ranges::any_of(readers_[producer], is_inside);
      });
    }
    // A normalisation stays a kernel of its own, which every layer shares.
    return bulges || std::ranges::none_of(producers, [&](int producer) {
             return stages_[producer].reduction.has_value();
           });
  }

  const std::vector<ir::Stage>& stages_;
  const Choices choices_;
  const std::vector<std::vector<int>> readers_;
  const std::vector<bool> constant_;
  std::vector<int> kernel_of_;  // The last stage of its kernel.
  std::vector<Kernel> kernels_;
};

}  // namespace

std::vector<bool> Partition(const ir::Program& program, const Choices& choices) {
  return Partitioner(program, choices).Run();
}

}  // namespace hone::graph
