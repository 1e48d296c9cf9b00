#include "server/sizes.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/search/sizes.h"
#include "core/status/macros.h"

namespace hone::server {
namespace {

constexpr int kSampledSizes = 512;
// Each dimension steps round its range by the root of one of these, so no two keep in step.
constexpr int kSamplePrimes[ir::kMostOpenDimensions] = {2, 3, 5, 7, 11, 13, 17, 19};

absl::Status CheckOpenName(const Kernel& kernel, const std::string& name, int64_t size) {
  const auto closed = kernel.dims.find(name);
  if (kernel.ranges.contains(name) || (closed != kernel.dims.end() && closed->second == size))
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "--at: ", kernel.Title(), " has no open dimension '", Label(name), "'; ",
      kernel.ranges.empty() ? "a range leaves one open, as in --dim M=1..512"
                            : "it has " + BoxText(kernel.program, ir::BoxOf(kernel.program))));
}

absl::Status CheckShapes(const ir::Program& program, const ir::Sizes& sizes,
                         const TensorHeaders& inputs) {
  for (const v1::TensorHeader& header : inputs) {
    std::vector<int64_t> shape;
    for (const ir::Axis& axis : FindParameter(program, header.name())->axes)
      shape.push_back(ir::Evaluate(axis.extent, sizes));
    if (std::ranges::equal(shape, header.shape())) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "input ", Label(header.name()), " has the shape [", absl::StrJoin(header.shape(), ", "),
        "], but at ", SizesText(program, sizes), " it must be [", absl::StrJoin(shape, ", "), "]"));
  }
  return absl::OkStatus();
}

Cases CasesBesides(const schedule::Schedule& schedule, const std::vector<ir::Sizes>& timed) {
  Cases cases;
  for (ir::Sizes& sizes : search::CheckedSizes(schedule, timed))
    cases.push_back({std::move(sizes)});
  return cases;
}

}  // namespace

Cases CaseAt(const ir::Sizes& sizes) {
  Cases cases;
  if (!sizes.empty()) cases.push_back({sizes, /*timed=*/true});
  return cases;
}

Cases TimedCases(const ir::Program& program) {
  Cases cases;
  if (program.dimensions.empty()) return cases;
  for (ir::Sizes& sizes : search::TimedSizes(ir::BoxOf(program)))
    cases.push_back({std::move(sizes), /*timed=*/true});
  return cases;
}

Cases EdgeCases(const schedule::Schedule& schedule) {
  return CasesBesides(schedule, search::TimedSizes(ir::BoxOf(schedule.original())));
}

Cases CheckedCases(const schedule::Schedule& schedule) { return CasesBesides(schedule, {}); }

Cases WholeCases(const ir::Program& program) {
  Cases cases = TimedCases(program);
  for (const auto end : {&ir::Interval::min, &ir::Interval::max}) {
    ir::Sizes corner(std::from_range, ir::BoxOf(program) | std::views::transform(end));
    if (!corner.empty() && !std::ranges::contains(cases, corner, &Case::sizes))
      cases.push_back({std::move(corner)});
  }
  return cases;
}

double Typical(const ir::Program& program, absl::FunctionRef<double(const ir::Program&)> measure) {
  const Cases cases = TimedCases(program);
  if (cases.empty()) return measure(program);
  double mean = 1;
  for (const Case& each : cases)
    mean *= std::pow(measure(ir::Bind(program, each.sizes)), 1.0 / std::ssize(cases));
  return mean;
}

ir::Work TypicalWork(const ir::Program& program) {
  return {Typical(program, [](const ir::Program& bound) { return ir::CountWork(bound).flops; }),
          Typical(program, [](const ir::Program& bound) { return ir::CountWork(bound).bytes; })};
}

std::vector<ir::Sizes> SampleSizes(const ir::Box& box) {
  std::vector<ir::Sizes> sample(box.empty() ? 1 : kSampledSizes);
  for (const auto [n, sizes] : std::views::enumerate(sample)) {
    for (const auto [range, prime] : std::views::zip(box, kSamplePrimes)) {
      const double low = std::max(range.min - 0.5, 0.5);
      const double place = std::fmod((n + 1.0) * std::sqrt(prime), 1);
      const int64_t size = std::llround(low * std::pow((range.max + 0.5) / low, place));
      sizes.push_back(std::clamp(size, range.min, range.max));
    }
  }
  return sample;
}

std::string BoxText(const ir::Program& program, const ir::Box& box) {
  std::vector<std::string> words;
  for (const auto [dimension, range] : std::views::zip(program.dimensions, box))
    words.push_back(absl::StrCat(Label(dimension.name), "=", ir::RangeText(range)));
  return absl::StrJoin(words, " ");
}

std::string SizesText(const ir::Program& program, const ir::Sizes& sizes) {
  ir::Box box;
  for (const int64_t size : sizes) box.push_back({size, size});
  return BoxText(program, box);
}

absl::StatusOr<ir::Sizes> SettleSizes(const Kernel& kernel, language::Dimensions at,
                                      const TensorHeaders& inputs, const char* remedy) {
  for (const auto& [name, size] : at) HONE_RETURN_IF_ERROR(CheckOpenName(kernel, name, size));
  at.insert_range(kernel.sizes);
  ir::Sizes sizes;
  for (const auto& [name, range] : kernel.program.dimensions) {
    const auto given = at.find(name);
    if (given == at.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("nothing gives the size of the open dimension ", Label(name),
                       "; give it with ", remedy, " ", Label(name), "=SIZE"));
    }
    if (!ir::Holds({range}, {given->second})) {
      return absl::InvalidArgumentError(absl::StrCat("the dimension ", Label(name), " is ",
                                                     given->second, ", which is outside its range ",
                                                     ir::RangeText(range)));
    }
    sizes.push_back(given->second);
  }
  HONE_RETURN_IF_ERROR(CheckShapes(kernel.program, sizes, inputs));
  return sizes;
}

const v1::TensorHeader* FindOpenInput(const Kernel& kernel, const TensorHeaders& inputs) {
  for (const v1::TensorHeader& header : inputs) {
    if (ir::IsOpen(*FindParameter(kernel.program, header.name()))) return &header;
  }
  return nullptr;
}

}  // namespace hone::server
