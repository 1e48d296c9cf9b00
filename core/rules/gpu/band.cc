#include "core/rules/gpu/band.h"

#include <algorithm>
#include <map>

namespace hone::rules {
namespace {

using ir::Expr;

// Slices are worth their barriers when each makes this many elements of a row.
constexpr int64_t kWideSlice = 32;

bool IsWhole(const std::vector<schedule::AxisPart>& parts, const Pattern& stage) {
  return std::ranges::all_of(parts, [&](const schedule::AxisPart& part) {
    return part.extent == stage.extents[part.axis];
  });
}

// The group as a product whose rows are the band's and whose columns are one axis.
std::optional<MatrixProduct> AsProduct(const ir::Program& program, const Group& group,
                                       const target::Target& target) {
  std::optional<MatrixProduct> product = MatrixProduct::Of(program, group, target);
  if (!product) return std::nullopt;
  const schedule::MatrixForm& form = product->form();
  const auto has_one_step = [&](const schedule::AxisPart& part) {
    return std::ranges::count(group.reaches, part.axis, &Reach::axis) > 0 ||
           (group.slice && group.slice->axis == part.axis && group.slice->scale == 1);
  };
  const bool fits = form.rows.size() == 1 && form.columns.size() == 1 &&
                    IsWhole(form.rows, group.main) && IsWhole(form.columns, group.main) &&
                    form.rows[0].axis == group.reaches.back().axis &&
                    !has_one_step(form.columns[0]) && std::ranges::all_of(form.batch, has_one_step);
  return fits ? product : std::nullopt;
}

class BandFinder {
 public:
  BandFinder(const ir::Program& program, const Cluster& cluster)
      : program_(program), cluster_(cluster) {}

  std::optional<Band> Run(const target::Target& target) {
    const Pattern& first = cluster_.groups[0].main;
    const bool slices = cluster_.sliced >= 0 && first.extents.size() == first.rank + 1 &&
                        std::ranges::any_of(cluster_.groups, [](const Group& group) {
                          return group.slice && group.slice->scale >= kWideSlice;
                        });
    if (slices) std::tie(band_.sliced_stage, band_.slices) = std::pair(first.stage, first.terms);
    for (Group group : cluster_.groups) {
      if (!slices) group.slice.reset();
      const auto is_own_row = [](const Reach& reach) {
        return reach.scale == 1 && reach.halo == 0;
      };
      if (!group.siblings.empty() || group.main.varying != 0 ||
          !std::ranges::all_of(group.reaches, is_own_row))
        return std::nullopt;
      std::optional<MatrixProduct> product;
      if (group.main.stage != band_.sliced_stage) product = AsProduct(program_, group, target);
      if (group.epilogue) Add(group, *group.epilogue, group.last_axes, true);
      Add(group, group.main, Sequence(group.main.rank), !product || !group.epilogue);
      band_.has_products |= product.has_value();
      band_.members.back().product = std::move(product);
    }
    if (!ReadOwnRows() || (slices && Find(first.stage).free.empty())) return std::nullopt;
    for (size_t n = 0; n + 1 < cluster_.axes.size(); ++n)
      band_.others *= cluster_.groups[0].last().extents[cluster_.axes[n]];
    for (BandMember& member : absl::MakeSpan(band_.members).subspan(1))
      member.inlined = !member.stage.reduces() && member.free.empty() && !member.product;
    if (!band_.has_products && !slices) FindInputs();
    return std::move(band_);
  }

 private:
  const BandMember& Find(int stage) const {
    return *std::ranges::find(band_.members, stage,
                              [](const BandMember& member) { return member.stage.stage; });
  }

  // `axes` has the stage's axis for each of the main stage's.
  void Add(const Group& group, const Pattern& stage, const std::vector<int>& axes, bool is_member) {
    BandMember member{stage, axes[group.reaches.back().axis], stage.extents};
    for (const Reach& reach : group.reaches)
      member.sizes[axes_[stage.stage].emplace_back(axes[reach.axis])] = 1;
    if (group.slice && axes[group.slice->axis] >= 0) {
      int64_t& size = member.sizes[axes[group.slice->axis]];
      size = std::min(size, group.slice->scale);
    }
    member.sliced = group.slice.has_value();
    for (int axis = 0; axis < stage.rank; ++axis) {
      if (member.sizes[axis] > 1) member.free.push_back(axis);
    }
    if (is_member) band_.members.push_back(std::move(member));
  }

  bool ReadOwnRows() const {
    for (const auto& [id, axes] : axes_) {
      for (const Expr& read : DistinctReads(program_.stages[id])) {
        const auto from = axes_.find(read->id);
        for (size_t n = 0; from != axes_.end() && n < axes.size(); ++n) {
          if (axes[n] < 0 || from->second[n] < 0 || read[from->second[n]] != ir::Variable(axes[n]))
            return false;
        }
      }
    }
    return true;
  }

  // `read` with the cluster's axes as the first variables, then those that a row runs over; none
  // if that is not all that indexes it.
  std::optional<std::vector<int>> Shape(const BandMember& member, const Expr& read) const {
    Loops variables = axes_.at(member.stage.stage);
    for (int n = 0; n < member.sizes.size(); ++n) {
      if (member.sizes[n] > 1) variables.push_back(n);
    }
    std::vector<int> roles;
    const std::vector<int64_t> shape = ir::Shape(program_.stages[read->id]);
    for (size_t n = 0; n < shape.size(); ++n) {
      const auto found = std::ranges::find(variables, read[n]->id);
      if (read[n]->op != ir::Op::kVariable || found == variables.end() ||
          member.stage.extents[*found] != shape[n])
        return std::nullopt;
      roles.push_back(static_cast<int>(found - variables.begin()));
    }
    const bool is_all =
        std::ranges::is_permutation(roles, Sequence(static_cast<int>(variables.size())));
    return is_all && variables.size() > cluster_.axes.size() ? std::optional(roles) : std::nullopt;
  }

  void FindInputs() {
    std::map<std::pair<int, std::vector<int>>, std::vector<int64_t>> readers;
    for (const BandMember& member : band_.members) {
      for (const Expr& read : DistinctReads(program_.stages[member.stage.stage])) {
        const auto access = std::ranges::find(member.stage.reads, read->id, &Access::tensor);
        if (axes_.contains(read->id) || access == member.stage.reads.end() || !access->alone ||
            program_.stages[read->id].types.size() > 1)
          continue;
        if (const auto roles = Shape(member, read))
          readers[{read->id, *roles}].push_back(member.stage.stage);
      }
    }
    for (const auto& [read, stages] : readers) {
      const auto& [tensor, roles] = read;
      if (stages.size() < 2) continue;
      const ir::Stage& source = program_.stages[tensor];
      BandInput& input = band_.inputs.emplace_back(
          BandInput{tensor, stages, 0, {}, 1, ir::Bytes(source.types[0])});
      for (int n = 0; n < roles.size(); ++n) {
        if (roles[n] + 1 == cluster_.axes.size()) input.row = n;
        if (roles[n] >= cluster_.axes.size())
          input.width *= ir::Shape(source)[input.free.emplace_back(n)];
      }
      for (BandMember& member : band_.members) {
        if (std::ranges::count(stages, member.stage.stage) > 0)
          std::erase_if(member.stage.reads,
                        [&](const Access& each) { return each.tensor == input.tensor; });
      }
    }
  }

  const ir::Program& program_;
  const Cluster& cluster_;
  std::map<int, std::vector<int>> axes_;  // For each stage, its axis for each of the cluster's.
  Band band_;
};

}  // namespace

int64_t BandMember::width() const {
  int64_t width = 1;
  for (int axis : free) width *= sizes[axis];
  return width;
}

std::optional<Band> Band::Of(const ir::Program& program, const Cluster& cluster,
                             const target::Target& target) {
  if (cluster.groups.size() < 2 || cluster.axes.empty()) return std::nullopt;
  return BandFinder(program, cluster).Run(target);
}

}  // namespace hone::rules
