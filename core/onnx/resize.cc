// Resize. Where each position comes from, and with what weights, is worked out here, an axis at a
// time.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>

#include "core/onnx/operators.h"

namespace hone::onnx {
namespace {

// Coordinates are f32, as in ONNX Runtime, so that ties fall the same way. An open axis has a whole
// scale and its largest extents here, and a smaller size uses the start of each table.
struct Stretch {
  int axis;
  int64_t from;
  int64_t to;
  float scale;
  float start = 0;  // Of the region of interest.
  float end = 1;
};

struct Resampling {
  std::string_view filter;
  std::string_view coordinates;
  std::string_view rounding;  // Empty before opset 11: down to enlarge, and up to shrink.
};

constexpr std::string_view kCrop = "tf_crop_and_resize";
constexpr int64_t kTableEntryWork = 8;

Size ResizedExtent(const Value& x, const Stretch& stretch) {
  const Size& from = x.shape[stretch.axis];
  return from.open() ? from * (stretch.to / stretch.from) : stretch.to;
}

float SourceCoordinate(std::string_view mode, const Stretch& stretch, int64_t position) {
  const auto x = static_cast<float>(position);
  const auto from = static_cast<float>(stretch.from);
  const auto to = static_cast<float>(stretch.to);
  if (mode == "asymmetric") return x / stretch.scale;
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5F) / stretch.scale;
  if (mode == "align_corners") return to > 1 ? x * (from - 1) / (to - 1) : 0;
  if (mode == kCrop) {
    if (to == 1) return (stretch.start + stretch.end) / 2 * (from - 1);
    return stretch.start * (from - 1) + x * (stretch.end - stretch.start) * (from - 1) / (to - 1);
  }
  if (mode == "pytorch_half_pixel" && to == 1) return 0;
  const float shift =
      mode == "half_pixel_symmetric" ? from / 2 * (1 - to / (stretch.scale * from)) : 0;
  return shift + (x + 0.5F) / stretch.scale - 0.5F;
}

double Nearest(std::string_view rounding, double x) {
  constexpr double kTie = 0.5 + 1e-6;  // A half may have been rounded either way.
  if (rounding == "floor") return std::floor(x);
  if (rounding == "ceil") return std::ceil(x);
  return rounding == "round_prefer_floor" ? std::ceil(x - kTie) : std::floor(x + kTie);
}

double FilterWeight(bool cubic, double a, double distance) {
  const double x = std::abs(distance);
  if (!cubic) return std::max(1 - x, 0.0);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((x - 5) * x + 8) * x * a - 4 * a : 0;
}

// table[position]: as (a * position + b) / d where that is exact, so that no table is read.
Expr LookUp(Builder& build, const Stretch& stretch, const std::vector<int64_t>& table,
            const Expr& position) {
  for (int64_t ends : {0, 1}) {
    const int64_t shared = std::gcd(stretch.from - ends, stretch.to - ends);
    if (stretch.to == ends) continue;
    const int64_t a = (stretch.from - ends) / shared;
    const int64_t d = (stretch.to - ends) / shared;
    int64_t least = std::numeric_limits<int64_t>::min();
    int64_t most = std::numeric_limits<int64_t>::max();
    for (int64_t n = 0; n < stretch.to; ++n) {
      least = std::max(least, table[n] * d - a * n);
      most = std::min(most, table[n] * d - a * n + d - 1);
    }
    if (least <= most) return (position * a + least) / d;
  }
  return build.Constant(Type::kI64, {stretch.to}, table)({position});
}

int64_t AsPosition(double coordinate) {
  return static_cast<int64_t>(std::clamp<double>(coordinate, -0x1p41, 0x1p41));
}

Value ResizeToNearest(Builder& build, const Value& x, const Resampling& how,
                      const std::vector<Stretch>& stretches) {
  Shape shape = x.shape;
  for (const Stretch& stretch : stretches) shape[stretch.axis] = ResizedExtent(x, stretch);
  return build.Map(x.type, shape, [&](Index i) {
    for (const Stretch& stretch : stretches) {
      const std::string_view rounding = !how.rounding.empty() ? how.rounding
                                        : stretch.scale < 1   ? "ceil"
                                                              : "floor";
      std::vector<int64_t> sources(stretch.to);
      for (int64_t n = 0; n < stretch.to; ++n)
        sources[n] = AsPosition(Nearest(rounding, SourceCoordinate(how.coordinates, stretch, n)));
      i[stretch.axis] =
          Clamp(LookUp(build, stretch, sources, i[stretch.axis]), 0, x.shape[stretch.axis] - 1);
    }
    return x(i);
  });
}

Value Interpolate(const Call& call, const Value& x, const Resampling& how, const Stretch& stretch) {
  constexpr int64_t kMostUnrolled = 4;
  Builder& build = call.build;
  const bool cubic = how.filter == "cubic";
  const double a = call.Real("cubic_coeff_a", -0.75);
  const bool excludes = call.Flag("exclude_outside");
  const double squeeze = call.Flag("antialias") ? std::min(stretch.scale, 1.0F) : 1;
  const auto radius = static_cast<int64_t>(std::ceil((cubic ? 2 : 1) / squeeze));
  const int64_t taps = 2 * radius;
  build.Spend(taps * stretch.to * kTableEntryWork);

  std::vector<int64_t> firsts(stretch.to);
  std::vector<ir::Scalar> table(taps * stretch.to);
  for (int64_t n = 0; n < stretch.to; ++n) {
    const double centre = SourceCoordinate(how.coordinates, stretch, n);
    firsts[n] = AsPosition(std::floor(centre)) - radius + 1;
    const auto weight = [&](int64_t tap) {
      const int64_t source = firsts[n] + tap;
      const bool outside = source < 0 || source >= stretch.from;
      return excludes && outside ? 0 : FilterWeight(cubic, a, (source - centre) * squeeze);
    };
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) total += weight(tap);
    for (int64_t tap = 0; tap < taps; ++tap)
      table[tap * stretch.to + n] = ir::FromReal(weight(tap) / total);
  }
  const Type type = Computed(x.type);
  const Value weights = build.Constant(type, {taps, stretch.to}, table);
  const int axis = stretch.axis;
  const Expr first = LookUp(build, stretch, firsts, ir::Variable(axis));
  const auto term = [&](const Index& i, const Index& k) {
    return x(With(i, axis, Clamp(first + k[0], 0, x.shape[axis] - 1))) * weights({k[0], i[axis]});
  };
  const Shape shape = With(x.shape, axis, ResizedExtent(x, stretch));
  if (taps > kMostUnrolled) return build.Reduce(Op::kAdd, type, shape, {taps}, term);
  return build.Map(type, shape, [&](const Index& i) {
    Expr sum = term(i, {0});
    for (int64_t tap = 1; tap < taps; ++tap) sum = sum + term(i, {tap});
    return sum;
  });
}

// Gives the positions that come from outside the image the node's extrapolation_value.
Value Extrapolate(const Call& call, const Value& y, const std::vector<Stretch>& stretches) {
  return call.build.Map(call[0].type, y.shape, [&](const Index& i) {
    Expr inside = ir::Boolean(true);
    for (const Stretch& stretch : stretches) {
      std::vector<ir::Scalar> flags(stretch.to);
      for (int64_t n = 0; n < stretch.to; ++n) {
        const float source = SourceCoordinate(kCrop, stretch, n);
        flags[n] = source >= 0 && source <= static_cast<float>(stretch.from - 1);
      }
      inside =
          And(inside, call.build.Constant(Type::kBool, {stretch.to}, flags)({i[stretch.axis]}));
    }
    return Select(inside, y(i), Number(Computed(y.type), call.Real("extrapolation_value", 0)));
  });
}

Results Resample(const Call& call, const Resampling& how, std::vector<Stretch> stretches) {
  std::erase_if(stretches, [](const Stretch& stretch) {
    return stretch.from == stretch.to && stretch.scale == 1 && stretch.start == 0 &&
           stretch.end == 1;
  });
  if (stretches.empty()) return {call[0]};
  const bool depends_on_extent = how.coordinates == kCrop || how.coordinates == "align_corners" ||
                                 how.coordinates == "half_pixel_symmetric" ||
                                 call.Flag("exclude_outside");
  for (const Stretch& stretch : stretches) {
    if (depends_on_extent) call[0].shape[stretch.axis].Fixed("resized extent, in this mode,");
    Require(stretch.from > 0 && stretch.to > 0 && stretch.to <= kMaxStep,
            "it resizes an axis from %d to %d, and the limits are 1 and %d", stretch.from,
            stretch.to, kMaxStep);
    call.build.Spend(stretch.to * kTableEntryWork);
  }
  Value y = call[0];
  if (how.filter == "nearest") {
    y = ResizeToNearest(call.build, y, how, stretches);
  } else {
    Require(IsFloat(y.type), "interpolating integers is not supported");
    // The last axis first: it is the one that needs shuffles, and enlarging makes more rows.
    for (const Stretch& stretch : std::views::reverse(stretches))
      y = Interpolate(call, y, how, stretch);
  }
  return {how.coordinates == kCrop ? Extrapolate(call, y, stretches)
                                   : call.build.Convert(call[0].type, y)};
}

std::vector<Stretch> ByScales(const Value& x, const std::vector<int>& axes,
                              const std::vector<double>& scales) {
  Require(scales.size() == axes.size(), "it has %d scales for %d axes", scales.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t n = 0; n < axes.size(); ++n) {
    Require(scales[n] > 0 && scales[n] <= kMaxStep, "a scale is out of range");
    const auto scale = static_cast<float>(scales[n]);
    const Size& extent = x.shape[axes[n]];
    const int64_t from =
        scale == std::floor(scale) ? extent.most() : extent.Fixed("extent, at a fractional scale,");
    stretches.push_back(
        {axes[n], from, scale == 1 ? from : static_cast<int64_t>(scale * from), scale});
  }
  return stretches;
}

std::vector<Stretch> BySizes(const Call& call, const std::vector<int>& axes) {
  const Shape sizes = call.Sizes(3);
  Require(sizes.size() == axes.size(), "it has %d sizes for %d axes", sizes.size(), axes.size());
  CheckShape(sizes);
  const std::string_view policy =
      call.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::vector<Stretch> stretches;
  for (size_t n = 0; n < axes.size(); ++n) {
    const Size& extent = call[0].shape[axes[n]];
    Require(extent != 0, "its image is empty");
    const int64_t from = extent.most();
    const int64_t to = sizes[n].most();
    if (policy != "stretch" || sizes[n] != extent * (to / from))
      Fixed({extent, sizes[n]}, "extent, at a scale that is not one whole number,");
    stretches.push_back({axes[n], from, to, static_cast<float>(to) / from});
  }
  if (policy == "stretch") return stretches;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  for (Stretch& stretch : stretches) {
    stretch.scale = policy == "not_larger" ? least.scale : most.scale;
    stretch.to = AsPosition(std::floor(stretch.scale * stretch.from + 0.5F));
  }
  return stretches;
}

// Also Resize before opset 11.
Results Upsample(const Call& call) {
  const Value& x = call[0];
  const Attribute* scales = call.Find("scales", Attribute::Kind::kReals);
  return Resample(call, {call.Choice("mode", {"nearest", "linear"}), "asymmetric"},
                  ByScales(x, Positions(Span(0, x.rank()), x.rank()),
                           scales != nullptr ? scales->reals : call.KnownReals(1)));
}

Results Resize(const Call& call) {
  if (call.opset < 11) return Upsample(call);
  const Value& x = call[0];
  const Resampling how{
      call.Choice("mode", {"nearest", "linear", "cubic"}),
      call.Choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", kCrop}),
      call.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})};
  const std::vector<int> axes = Positions(call.Integers("axes", Span(0, x.rank())), x.rank());
  const bool sized = call.Has(3) && call[3].size() != 0;
  std::vector<Stretch> stretches =
      sized ? BySizes(call, axes) : ByScales(x, axes, call.KnownReals(2));
  for (const Stretch& stretch : stretches) {
    // ONNX aligns the corners of the fractional size, and PyTorch and ONNX Runtime of the whole
    // one.
    Require(
        sized || how.coordinates != "align_corners" || stretch.scale * stretch.from == stretch.to,
        "align_corners with a scale that gives a fractional size is not supported; give sizes");
  }
  if (how.coordinates == kCrop) {
    Require(sized, "tf_crop_and_resize with scales is not supported; give sizes");
    const std::vector<double> region = call.KnownReals(1);
    Require(region.size() == 2 * axes.size(), "its roi must have two numbers for each axis");
    for (double bound : region) Require(std::abs(bound) <= kMaxStep, "its roi is out of range");
    for (size_t n = 0; n < axes.size(); ++n) {
      stretches[n].start = static_cast<float>(region[n]);
      stretches[n].end = static_cast<float>(region[axes.size() + n]);
    }
  }
  return Resample(call, how, stretches);
}

}  // namespace

Operators ResizeOperators() {
  static constexpr Operator kRows[] = {
      {"Resize", Resize, 4,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       "Integers only by `nearest`. `tf_crop_and_resize` needs `sizes`, as does `align_corners` "
       "where a scale gives a fractional size"},
      {"Upsample", Upsample, 2, "mode scales", "", 7},
  };
  return kRows;
}

}  // namespace hone::onnx
