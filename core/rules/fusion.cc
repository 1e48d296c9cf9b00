#include "core/rules/fusion.h"

#include <algorithm>
#include <numeric>

#include "core/ir/work.h"

namespace hone::rules {
namespace {

using ir::Expr;
using schedule::StepKind;

// Storing a value and loading it again costs about as much as this many instructions.
constexpr double kRoundTrip = 8;
// A larger expression is slow to compile and spills registers.
constexpr int kMaxInlinedSize = 600;
// A reduction is shared among threads once it has this many terms in all, and so few outputs.
constexpr double kWorthSharing = 1 << 15;
constexpr int64_t kFewOutputsPerThread = 8;
// Bounds the loops of one function, and the search's work on one cluster.
constexpr size_t kMaxClusterGroups = 12;

bool WorthInlining(const schedule::Schedule& schedule, const std::vector<bool>& constant, int id) {
  const ir::Program& program = schedule.program();
  const ir::Stage& stage = program.stages[id];
  if (stage.role != ir::Role::kTemporary || stage.reduction) return false;
  double uses = 0;
  bool leaves_create = false;
  for (int reader : schedule.ReadersOf(id)) {
    const ir::Stage& reading = program.stages[reader];
    const auto count = std::ranges::count_if(DistinctReads(reading),
                                             [&](const Expr& read) { return read->id == id; });
    if (count * stage.values[0]->size + reading.values[0]->size > kMaxInlinedSize) return false;
    uses += count * ir::Evaluations(reading) / ir::Evaluations(stage);
    leaves_create |= constant[id] && !constant[reader];
  }
  if (leaves_create) {
    // Worked out once is best, unless that would turn compact weights into more memory traffic.
    double source = 0;
    for (int producer : ir::Producers(stage)) source += ir::ByteCount(program.stages[producer]);
    return uses <= 4 && ir::ByteCount(stage) > 2 * source && ir::ByteCount(stage) > (1 << 18);
  }
  return (uses - 1) * Weight(stage) <= kRoundTrip;
}

void ShareReduction(schedule::Schedule& schedule, int id, int threads) {
  const ir::Stage& stage = schedule.program().stages[id];
  if (!stage.reduction || ir::Evaluations(stage) < kWorthSharing) return;
  const int64_t parts = std::max(16, 4 * threads);
  for (int variable = stage.rank(); variable < stage.variable_count(); ++variable) {
    const int64_t extent = ir::AsInteger(stage.axis(variable).extent).value_or(0);
    // Either there are too few outputs, or the reduction dwarfs them.
    const int64_t outputs = ir::ElementCount(stage);
    const bool lopsided =
        outputs < kFewOutputsPerThread * threads || (outputs <= 256 && extent >= 64 * outputs);
    if (extent < 2 * threads || !lopsided) continue;
    // Whole vectors in each part, where the axis is long enough for that.
    const int64_t terms = ir::RoundUp(ir::CeilDiv(extent, parts), extent >= 64 * parts ? 64 : 1);
    schedule.Apply({StepKind::kFactor, id, {variable, terms}}).IgnoreError();
    return;
  }
}

// If `reader` reads each element of reduction `id` once, at its own indices in some order, the
// reader's axis for each of the reduction's.
std::optional<std::vector<int>> EpilogueAxes(const ir::Program& program, int id,
                                             const ir::Stage& reader) {
  const ir::Stage& stage = program.stages[id];
  if (!stage.reduction || reader.reduction || ir::ElementCount(stage) != ir::ElementCount(reader))
    return std::nullopt;
  const ir::Facts facts = ir::FactsOf(reader);
  std::optional<std::vector<int>> found;
  for (const Expr& read : DistinctReads(reader)) {
    if (read->id != id) continue;
    std::vector<int> axes;
    for (int n = 0; n < stage.rank(); ++n) {
      if (facts.Bounds(stage.axes[n].extent).max == 1) {
        axes.push_back(-1);
        continue;
      }
      const Expr index = facts.Simplify(read[n]);
      if (index->op != ir::Op::kVariable || std::ranges::count(axes, index->id) > 0 ||
          reader.axes[index->id].extent != stage.axes[n].extent)
        return std::nullopt;
      axes.push_back(index->id);
    }
    if (found && found != axes) return std::nullopt;
    found = axes;
  }
  return found;
}

using Reaches = std::vector<std::optional<Reach>>;  // For each axis of a cluster's last stage.

// Follows a band of `reader` to tensor `id`. It must move one dimension of every read, evenly.
std::optional<Reach> Follow(const ir::Stage& reader, const Reach& band, int id,
                            std::optional<Reach> result, ir::Interval& offsets) {
  const ir::Facts facts = ir::FactsOf(reader);
  const Expr variable = ir::Variable(band.axis);
  for (const Expr& read : DistinctReads(reader)) {
    if (read->id != id) continue;
    const auto moves = [&](const Expr& index) { return ir::Uses(index, band.axis); };
    if (std::ranges::count_if(read->args, moves) != 1) return std::nullopt;
    const int axis = static_cast<int>(std::ranges::find_if(read->args, moves) - read->args.begin());
    const int64_t stride = ir::Stride(read[axis], band.axis).value_or(0);
    const ir::Interval rest = facts.Bounds(read[axis] - variable * stride);
    if (stride <= 0 || stride > 8 || !rest.within(-16, 16)) return std::nullopt;
    if (result && (result->axis != axis || result->scale != stride * band.scale))
      return std::nullopt;
    offsets = {std::min(offsets.min, rest.min),
               std::max(offsets.max, rest.max + stride * band.halo)};
    result = Reach{axis, stride * band.scale, offsets.max - offsets.min};
  }
  return result;
}

class ClusterFinder {
 public:
  ClusterFinder(const ir::Program& program, int threads)
      : program_(program),
        threads_(threads),
        constant_(ir::ConstantStages(program)),
        readers_(ir::Readers(program)),
        cluster_of_(program.stages.size(), -1),
        reaches_(program.stages.size()) {}

  std::vector<Cluster> Run() {
    const std::vector<int> order = ir::TopologicalOrder(program_);
    for (auto id = order.rbegin(); id != order.rend(); ++id) {
      if (program_.stages[*id].computed() && cluster_of_[*id] < 0) Add(*id);
    }
    for (Cluster& cluster : clusters_) Settle(cluster);
    std::ranges::reverse(clusters_);
    return std::move(clusters_);
  }

 private:
  // Makes the group that ends in stage `last`, and finds it a cluster.
  void Add(int last) {
    const ir::Stage& stage = program_.stages[last];
    Group group{Pattern(program_, constant_, last)};
    group.last_axes.resize(stage.rank());
    std::iota(group.last_axes.begin(), group.last_axes.end(), 0);
    double heaviest = 0;
    for (int id : ir::Producers(stage)) {
      const ir::Stage& producer = program_.stages[id];
      if (producer.role != ir::Role::kTemporary || readers_[id].size() > 1 ||
          constant_[id] != constant_[last])
        continue;
      const auto axes = EpilogueAxes(program_, id, stage);
      if (!axes || ir::Evaluations(producer) <= heaviest || ir::MaySkipCheck(program_, id))
        continue;
      heaviest = ir::Evaluations(producer);
      group = {Pattern(program_, constant_, id), Pattern(program_, constant_, last), *axes};
    }

    if (!Join(last)) {
      cluster_of_[last] = static_cast<int>(clusters_.size());
      Cluster& cluster = clusters_.emplace_back(Cluster{.constant = constant_[last]});
      reaches_[last].assign(stage.rank(), std::nullopt);
      for (int axis = 0; axis < stage.rank(); ++axis) {
        reaches_[last][axis] = Reach{axis};
        if (ir::Shape(stage)[axis] > 1) cluster.axes.push_back(axis);
      }
    }
    Cluster& cluster = clusters_[cluster_of_[last]];
    if (group.epilogue) {
      cluster_of_[group.main.stage] = cluster_of_[last];
      reaches_[group.main.stage] = Trace(group.main.stage, cluster);
    }
    cluster.groups.push_back(std::move(group));
  }

  Reaches Trace(int id, const Cluster& cluster) const {
    Reaches reaches(reaches_[readers_[id][0]].size());
    for (int axis : cluster.axes) {
      ir::Interval offsets{1 << 20, -(1 << 20)};
      for (int reader : readers_[id]) {
        const std::optional<Reach>& band = reaches_[reader][axis];
        reaches[axis] = band ? Follow(program_.stages[reader], *band, id, reaches[axis], offsets)
                             : std::nullopt;
        if (!reaches[axis]) break;
      }
    }
    return reaches;
  }

  // Adds stage `id` to its readers' cluster, if that still leaves a band for each thread.
  bool Join(int id) {
    if (program_.stages[id].role == ir::Role::kOutput || constant_[id] ||
        ir::MaySkipCheck(program_, id))
      return false;
    const int index = cluster_of_[readers_[id][0]];
    Cluster& cluster = clusters_[index];
    const auto allows = [&](int reader) {
      return cluster_of_[reader] == index && !ir::BoundsReduction(program_.stages[reader], id);
    };
    if (cluster.groups.size() == kMaxClusterGroups || !std::ranges::all_of(readers_[id], allows))
      return false;
    Reaches reaches = Trace(id, cluster);
    std::vector<int> axes;
    double bands = 1;
    for (int axis : cluster.axes) {
      if (!reaches[axis]) continue;
      axes.push_back(axis);
      bands *= cluster.groups[0].last().extents[axis];
    }
    if (bands < 2 * threads_) return false;
    cluster.axes = std::move(axes);
    cluster_of_[id] = index;
    reaches_[id] = std::move(reaches);
    return true;
  }

  // Keeps the innermost axis whole, for the vectors, and makes the first axis with a halo the last
  // of the band's, since single steps along it would mostly be computed again.
  void Settle(Cluster& cluster) const {
    std::vector<int>& axes = cluster.axes;
    const auto lost = [&](int axis) {
      return std::ranges::any_of(
          cluster.groups, [&](const Group& group) { return !reaches_[group.main.stage][axis]; });
    };
    std::erase_if(axes, lost);
    for (Group& group : cluster.groups) {
      for (Access& read : group.main.reads)
        read.nearby = cluster_of_[read.tensor] == cluster_of_[group.main.stage];
    }
    if (cluster.groups.size() == 1) axes.clear();
    if (axes.size() > 1 && axes.back() == cluster.groups[0].last().rank - 1) axes.pop_back();
    for (size_t n = 0; n < axes.size(); ++n) {
      for (Group& group : cluster.groups) {
        group.reaches.push_back(*reaches_[group.main.stage][axes[n]]);
        if (group.reaches.back().halo > 0) axes.resize(n + 1);
      }
    }
  }

  const ir::Program& program_;
  const int threads_;
  const std::vector<bool> constant_;
  const std::vector<std::vector<int>> readers_;
  std::vector<int> cluster_of_;
  std::vector<Reaches> reaches_;
  std::vector<Cluster> clusters_;
};

}  // namespace

void Group::Renumber(int first, int shift) {
  const auto renumber = [&](Pattern& pattern) {
    const auto move = [&](int& id) { id += id >= first ? shift : 0; };
    move(pattern.stage);
    move(pattern.write.tensor);
    for (Access& read : pattern.reads) move(read.tensor);
  };
  renumber(main);
  if (epilogue) renumber(*epilogue);
}

void Simplify(schedule::Schedule& schedule, int threads) {
  const std::vector<bool> constant = ir::ConstantStages(schedule.program());
  const std::vector<int> order = ir::TopologicalOrder(schedule.program());
  // Where a step is refused, the stage simply stays as it is.
  for (int id : order) {
    if (WorthInlining(schedule, constant, id))
      schedule.Apply({StepKind::kInline, id, {}}).IgnoreError();
  }
  for (int id : order) {
    if (threads > 1 && !constant[id]) ShareReduction(schedule, id, threads);
  }
}

std::vector<Cluster> FindClusters(const ir::Program& program, int threads) {
  return ClusterFinder(program, threads).Run();
}

}  // namespace hone::rules
