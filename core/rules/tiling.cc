#include "core/rules/tiling.h"

#include <algorithm>

#include "core/schedule/narrow.h"

namespace hone::rules {

Geometry::Geometry(const Group& group, const Form& given, const Tiling& parameters,
                   const Site& site, const target::Target& target)
    : form(given),
      tiling(parameters),
      rank(group.main.rank),
      lanes(target.vector_bytes / group.main.widest),
      extents(site.extents.begin(), site.extents.end()) {
  const int count = static_cast<int>(extents.size());
  if (site.banded) form.merged = 0;
  for (int axis = form.column - form.merged; axis < form.column; ++axis)
    extents[form.column] *= std::exchange(extents[axis], 1);

  tile.assign(count, 1);
  if (form.row >= 0) tile[form.row] = tiling.rows;
  if (form.column >= 0) tile[form.column] = tiling.columns * (form.along < 0 ? lanes : 1);
  if (form.along >= 0) tile[form.along] = tiling.width * lanes;
  int64_t unroll = tiling.unroll;
  for (int variable = count - 1; variable >= rank && unroll > 1; --variable) {
    if ((group.main.bounding & Bit(variable)) != 0) break;
    if (variable == form.along) continue;
    // A second loop is unrolled whole or not at all.
    if (unroll < tiling.unroll && extents[variable] > unroll) break;
    tile[variable] = unroll;
    unroll /= extents[variable];
  }
  const auto* longest = std::max_element(extents.begin() + rank, extents.end());
  if (tiling.tensorize != 0) {
    const auto [left, right] = *group.main.factors;
    const target::DotProduct dot = *target::FindDotProduct(target, left, right);
    grouped = form.along >= 0 ? form.along : static_cast<int>(longest - extents.begin());
    terms = dot.terms;
    widens = dot.left == ir::Type::kI16;
    tile[grouped] *= terms;
  }
  for (int variable = 0; variable < count; ++variable)
    tile[variable] = std::min(tile[variable], extents[variable]);

  block = extents;
  const auto divide = [&](int variable, int64_t blocks) {
    if (variable >= 0)
      block[variable] = std::min(
          extents[variable], ir::RoundUp(ir::CeilDiv(extents[variable], blocks), tile[variable]));
  };
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != form.row && axis != form.column) block[axis] = 1;
  }
  divide(form.outer_row >= 0 ? form.outer_row : form.row, tiling.row_blocks);
  divide(form.outer_column >= 0 ? form.outer_column : form.column, tiling.column_blocks);
  for (int axis = 0; axis < rank; ++axis) tasks *= ir::CeilDiv(extents[axis], block[axis]);
  parallel = tiling.parallel != 0 && site.threads > 1 && tasks > 1;

  if (longest == extents.end()) return;
  const int variable = static_cast<int>(longest - extents.begin());
  divide(variable, tiling.depth_blocks);
  if (block[variable] < extents[variable]) depth = variable;
}

double Geometry::DepthBlocks() const {
  return depth < 0 ? 1 : static_cast<double>(extents[depth]) / block[depth];
}

double Geometry::Blocks() const {
  double blocks = 1;
  for (size_t variable = 0; variable < extents.size(); ++variable)
    blocks *= static_cast<double>(extents[variable]) / block[variable];
  return blocks;
}

std::pair<Staging, int> Geometry::PackingOf(const Access& access) const {
  if (form.along >= 0 || tiling.packs == 0) return {kInPlace, -1};
  for (int n = 1; n <= form.merged && Moves(access, form.column); ++n) {
    const int dimension = access.motions[form.column - n].dimension;
    if (dimension < 0 || dimension + n != access.motions[form.column].dimension || !access.alone)
      return {kInPlace, -1};
  }
  if (Grouped(access) && (!access.guarded || PaddingOf(access) != kInPlace)) {
    const bool across = Moves(access, form.column);
    const int variable = across && access.motions[form.column].dimension >= 0 ? form.column : -1;
    if (access.guarded) return {PaddingOf(access), -1};
    if (access.constant || !access.alone) return {kWhole, variable};
    return {static_cast<Staging>(across ? tiling.pack_columns : tiling.pack_rows), variable};
  }
  if (access.guarded || (PhasesOf(access) > 1 && !access.constant)) {
    // A padded copy may as well be in the order that suits the vectors.
    const auto staging =
        access.guarded ? PaddingOf(access) : static_cast<Staging>(tiling.pack_columns);
    const Motion& motion = access.motions[form.column];
    const bool turns = motion.dimension >= 0 && motion.stride != 1 && tile[form.column] > 1;
    if (tiling.pack_columns == kInPlace || !access.alone || !(turns || PhasesOf(access) > 1))
      return {kInPlace, -1};
    return {staging, PhasesOf(access) > 1 ? -1 : form.column};
  }
  if (Widens(access) && access.alone && !access.constant)
    return {static_cast<Staging>(tiling.pack_rows), -1};
  for (const auto& [variable, other] :
       {std::pair(form.column, form.row), {form.row, form.column}}) {
    if (variable < 0 || access.motions[variable].dimension < 0 || tile[variable] == 1) continue;
    const Motion& motion = access.motions[variable];
    // One value for each row or column has no order to improve.
    if (access.elements <= 2 * extents[variable] ||
        (motion.stride == 1 && tile[variable] == extents[variable] && access.constant))
      break;
    if (access.constant) return {kWhole, variable};
    if (Moves(access, other)) break;
    const auto staging =
        static_cast<Staging>(variable == form.column ? tiling.pack_columns : tiling.pack_rows);
    // Every read of the tensor goes to the copy, so a part of it will not do for several.
    return {access.alone || staging == kInPlace ? staging : kWhole, variable};
  }
  return {kInPlace, -1};
}

bool Geometry::Widens(const Access& access) const {
  if (Grouped(access)) return widens && schedule::CanWiden(access.type);
  // Converting a vector is as cheap as loading it, but a single value takes its own instructions.
  return ir::IsHalf(access.type) && form.along < 0 && !Moves(access, form.column);
}

std::pair<int, int64_t> Geometry::WordOf(const Access& access) const {
  if (Grouped(access)) return {terms > 1 ? access.motions[grouped].dimension : -1, terms};
  // Bytes that share an index, as packed weights do, are taken apart after one load of a lane.
  const Motion& motion = access.by_term();
  const bool packed = access.bytes == 1 && motion.period > 1 && motion.slopes.back() > 0;
  const bool whole = tile[access.innermost] % (kLaneBytes * motion.period) == 0;
  return {packed && whole && access.constant ? motion.slopes.size() - 1 : -1, kLaneBytes};
}

int64_t Geometry::PhasesOf(const Access& access) const {
  const Motion& motion = access.motions[form.column];
  const int64_t stride = motion.stride.value_or(0);
  const bool suits = stride > 1 && stride <= target::kMaxShuffledStride &&
                     motion.slopes.back() > 1 && !Grouped(access);
  return suits ? stride : 1;
}

Staging Geometry::PaddingOf(const Access& access) const {
  if (!access.padded || tiling.pad == kInPlace) return kInPlace;
  return access.constant ? kWhole : static_cast<Staging>(tiling.pad);
}

}  // namespace hone::rules
