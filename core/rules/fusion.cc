#include "core/rules/fusion.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/ir/work.h"
#include "core/rules/recorder.h"

namespace hone::rules {
namespace {

using ir::Expr;

// Bounds the loops of one function, and the search's work on one cluster.
constexpr size_t kMaxClusterGroups = 12;
constexpr size_t kMaxSiblings = 7;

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
    const bool is_window = stride <= 8 && rest.within(-16, 16);
    if (stride <= 0 || !(is_window || rest.within(0, stride - 1))) return std::nullopt;
    if (result && (result->axis != axis || result->scale != stride * band.scale))
      return std::nullopt;
    offsets = {std::min(offsets.min, rest.min),
               std::max(offsets.max, rest.max + stride * band.halo)};
    result = Reach{axis, stride * band.scale, offsets.max - offsets.min};
  }
  return result;
}

// Whether one tiling suits both stages.
bool Alike(const Pattern& a, const Pattern& b) {
  const auto moves_alike = [](const Access& one, const Access& other) {
    return one.constant == other.constant && one.bytes == other.bytes &&
           std::ranges::equal(one.motions, other.motions, {}, &Motion::stride, &Motion::stride);
  };
  return a.extents == b.extents && a.widest == b.widest && a.components == b.components &&
         a.factors == b.factors && a.varying == 0 && b.varying == 0 &&
         std::ranges::equal(a.reads, b.reads, moves_alike);
}

// Whether `reader` only folds the partial results in stage `id`, which are there to be shared out.
bool MergesParts(const ir::Stage& reader, const ir::Stage& parts, int id) {
  const Expr& term = reader.values[0];
  return reader.reduction && parts.reduction &&
         reader.reduction->combiner == parts.reduction->combiner && term->op == ir::Op::kRead &&
         term->id == id && parts.rank() > 0 && term[0] == ir::Variable(reader.rank());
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
    for (Cluster& cluster : clusters_) {
      Settle(cluster);
      if (!cluster.axes.empty()) FindSlices(cluster);
    }
    std::ranges::reverse(clusters_);
    return std::move(clusters_);
  }

 private:
  // The group that ends in stage `last`.
  Group GroupOf(int last) const {
    const ir::Stage& stage = program_.stages[last];
    const Pattern own(program_, constant_, last);
    std::vector<Group> groups;
    for (int id : ir::Producers(stage)) {
      if (program_.stages[id].role != ir::Role::kTemporary || readers_[id].size() > 1 ||
          constant_[id] != constant_[last])
        continue;
      const auto axes = EpilogueAxes(program_, id, stage);
      if (axes && !ir::MaySkipCheck(program_, id))
        groups.push_back({Pattern(program_, constant_, id), own, *axes});
    }
    if (groups.empty()) return {own, std::nullopt, Sequence(stage.rank())};
    Group group = std::ranges::max(groups, {}, [&](const Group& each) {
      return ir::Evaluations(program_.stages[each.main.stage]);
    });
    for (Group& other : groups) {
      if (other.main.stage == group.main.stage || other.last_axes != group.last_axes ||
          !Alike(group.main, other.main) || group.siblings.size() == kMaxSiblings)
        continue;
      other.epilogue->operations.clear();  // They are counted with the main stage.
      group.siblings.push_back(std::move(other));
    }
    return group;
  }

  // Makes the group that ends in stage `last`, and finds it a cluster.
  void Add(int last) {
    const ir::Stage& stage = program_.stages[last];
    Group group = GroupOf(last);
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
    for (int id : Reductions(group)) {
      cluster_of_[id] = cluster_of_[last];
      reaches_[id] = Trace(id, cluster);
    }
    cluster.groups.push_back(std::move(group));
  }

  // The stages that the group's epilogue hosts.
  static std::vector<int> Reductions(const Group& group) {
    if (!group.epilogue) return {};
    std::vector<int> ids = {group.main.stage};
    for (const Group& sibling : group.siblings) ids.push_back(sibling.main.stage);
    return ids;
  }

  // How far a piece of each of its readers reaches in stage `id`, if they agree.
  std::optional<Reach> Trace(int id, absl::FunctionRef<std::optional<Reach>(int)> reach_in) const {
    std::optional<Reach> reach;
    ir::Interval offsets{1 << 20, -(1 << 20)};
    for (int reader : readers_[id]) {
      const std::optional<Reach> piece = reach_in(reader);
      reach = piece ? Follow(program_.stages[reader], *piece, id, reach, offsets) : std::nullopt;
      if (!reach) break;
    }
    return reach;
  }

  Reaches Trace(int id, const Cluster& cluster) const {
    Reaches reaches(reaches_[readers_[id][0]].size());
    for (int axis : cluster.axes)
      reaches[axis] = Trace(id, [&](int reader) { return reaches_[reader][axis]; });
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
      const ir::Stage& reading = program_.stages[reader];
      return cluster_of_[reader] == index && !ir::BoundsReduction(reading, id) &&
             !MergesParts(reading, program_.stages[id], id);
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
    const auto mark_nearby = [&](Pattern& pattern) {
      for (Access& read : pattern.reads)
        read.nearby = cluster_of_[read.tensor] == cluster_of_[pattern.stage];
    };
    for (Group& group : cluster.groups) {
      mark_nearby(group.main);
      for (Group& sibling : group.siblings) mark_nearby(sibling.main);
    }
    if (cluster.groups.size() == 1) axes.clear();
    if (axes.size() > 1 && axes.back() == cluster.groups[0].last().rank - 1) axes.pop_back();
    for (size_t n = 0; n < axes.size(); ++n) {
      for (Group& group : cluster.groups) {
        group.reaches.push_back(*reaches_[group.main.stage][axes[n]]);
        if (group.reaches.back().overlaps()) axes.resize(n + 1);
      }
    }
  }

  // Finds the groups whose work divides along the first group's longest reduction variable.
  void FindSlices(Cluster& cluster) const {
    const Pattern& first = cluster.groups[0].main;
    if (!first.reduces()) return;
    const auto longest = std::max_element(first.extents.begin() + first.rank, first.extents.end());
    const int variable = static_cast<int>(longest - first.extents.begin());
    if (*longest == 1 || (first.varying & Bit(variable)) != 0 || first.bounding != 0) return;
    absl::flat_hash_map<int, std::optional<Reach>> slices = {{first.stage, Reach{variable}}};
    for (Group& group : absl::MakeSpan(cluster.groups).subspan(1)) {
      const std::vector<int> ids = Loops{group.last().stage} + Reductions(group);
      for (int id : ids) {
        const std::optional<Reach> reach = Trace(id, [&](int reader) { return slices[reader]; });
        slices[id] = reach;
      }
      const std::optional<Reach> reach = slices[group.main.stage];
      if (reach && !reach->overlaps() &&
          std::ranges::count(group.reaches, reach->axis, &Reach::axis) == 0) {
        group.slice = reach;
        cluster.sliced = variable;
      } else {
        for (int id : ids) slices[id].reset();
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

std::vector<Group> Separately(const Cluster& cluster) {
  std::vector<Group> groups;
  for (const Group& group : cluster.groups) {
    groups.push_back({group.main, group.epilogue, group.last_axes});
    for (const Group& sibling : group.siblings)
      groups.push_back({sibling.main, std::nullopt, Sequence(sibling.main.rank)});
  }
  return groups;
}

std::vector<Cluster> FindClusters(const ir::Program& program, int threads) {
  return ClusterFinder(program, threads).Run();
}

}  // namespace hone::rules
