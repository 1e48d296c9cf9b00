#include "server/profile.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "core/ir/work.h"
#include "core/status/macros.h"
#include "server/checking.h"
#include "server/ranges.h"

namespace hone::server {
namespace {

constexpr char kCeilingSource[] = R"(
kernel product(A: f32[N, N], B: const f32[N, N]) -> (C: f32[N, N]) {
  C[i, j] = sum[k < N](A[i, k] * B[k, j])
}
kernel copy(X: f32[N]) -> (Y: f32[N]) { Y[i] = X[i] }
)";
constexpr int64_t kSmallProduct = 768;
// For a GPU with enough multiprocessors that a smaller one would leave some idle.
constexpr int64_t kLargeProduct = 2048;
constexpr int kManyMultiprocessors = 8;
// Past every cache.
constexpr double kMostCopiedBytes = 512 << 20;

// A model's ceilings come out of its budget.
constexpr double kCeilingSeconds = 0.05;
constexpr double kNearBytes = 1 << 20;
constexpr double kFarthestBytes = 32 << 20;

// The work in a second.
absl::StatusOr<ir::Work> TimeCeiling(const Call& call, const Subject& like, const char* kernel,
                                     int64_t size, bool cold, double seconds) {
  Part part{.subject = {{},
                        like.device,
                        like.local_name,
                        like.target,
                        {.threads = like.options.threads, .cold = cold}}};
  v1::Workload workload;
  workload.set_source(kCeilingSource);
  workload.set_kernel(kernel);
  (*workload.mutable_dims())["N"] = size;
  HONE_ASSIGN_OR_RETURN(part.subject.kernel, CompileKernel(workload));
  HONE_RETURN_IF_ERROR(CheckAttached(call, part.subject));
  HONE_ASSIGN_OR_RETURN(part.choice, Choose(call, part.subject, nullptr));
  HONE_ASSIGN_OR_RETURN(const double time, MeasurePart(call, part, seconds));
  const ir::Work work = ir::CountWork(part.subject.kernel.program);
  return ir::Work{work.flops / time, work.bytes / time};
}

// A look-up reads little of its table, so a tensor counts for no more than the reads of it.
double LeastSecondsOf(const Ceilings& ceilings, const ir::Program& program) {
  std::vector<double> touched(program.stages.size());
  for (const ir::Stage& stage : program.stages) {
    for (const ir::Expr& read : ir::Reads(stage))
      touched[read->id] += ir::Evaluations(stage) * ir::Bytes(read->type);
  }
  double moving = 0;
  for (const int id : program.parameters) {
    const ir::Stage& stage = program.stages[id];
    const double whole = ir::ByteCount(stage);
    moving +=
        (stage.computed() ? whole : std::min(whole, touched[id])) /
        (stage.role == ir::Role::kConstantInput ? ceilings.far_rate
                                                : std::max(ceilings.near_rate, ceilings.far_rate));
  }
  return std::max(ir::CountWork(program).flops / ceilings.product_rate, moving);
}

}  // namespace

absl::StatusOr<double> TimeProduct(const Call& call, const Subject& like, double seconds) {
  const bool wide = like.target.is_gpu() && like.target.cores >= kManyMultiprocessors;
  const int64_t size = wide ? kLargeProduct : kSmallProduct;
  HONE_ASSIGN_OR_RETURN(const ir::Work rates,
                        TimeCeiling(call, like, "product", size, /*cold=*/false, seconds));
  return rates.flops;
}

absl::StatusOr<double> TimeCopy(const Call& call, const Subject& like, double bytes,
                                double seconds) {
  const auto elements = static_cast<int64_t>(std::clamp(bytes, 8.0, kMostCopiedBytes) / 8);
  HONE_ASSIGN_OR_RETURN(const ir::Work rates,
                        TimeCeiling(call, like, "copy", elements, like.options.cold, seconds));
  return rates.bytes;
}

absl::StatusOr<Ceilings> Ceilings::Time(const Call& call, const Subject& model,
                                        const Design& design) {
  Ceilings ceilings{};
  HONE_ASSIGN_OR_RETURN(ceilings.product_rate, TimeProduct(call, model, kCeilingSeconds));
  HONE_ASSIGN_OR_RETURN(ceilings.near_rate, TimeCopy(call, model, kNearBytes, kCeilingSeconds));
  ceilings.far_rate = ceilings.near_rate;
  const double weights = std::min<double>(design.graph->weight_bytes, kFarthestBytes);
  if (weights > 2 * kNearBytes) {
    HONE_ASSIGN_OR_RETURN(ceilings.far_rate, TimeCopy(call, model, weights, kCeilingSeconds));
  }
  return ceilings;
}

double Ceilings::LeastSeconds(const Subject& kernel) const {
  return Typical(kernel.kernel.program, std::bind_front(LeastSecondsOf, *this));
}

Profile MakeProfile(const Design& design, absl::Span<const std::optional<double>> seconds,
                    const std::optional<Ceilings>& ceilings) {
  Profile profile;
  for (size_t n = 0; n < design.parts.size(); ++n) {
    const Part& part = design.parts[n];
    const ir::Work work = TypicalWork(part.subject.kernel.program);
    v1::KernelProfile& row = *profile.Add();
    row.set_kernel(part.subject.kernel.program.name);
    row.mutable_nodes()->Assign(part.nodes.begin(), part.nodes.end());
    language::Ranges ranges;
    for (const auto [dimension, range] :
         std::views::zip(design.graph->kernels[part.kernel].dimensions, part.box))
      ranges[dimension.name] = range;
    SetRanges(ranges, row);
    row.set_calls(part.calls);
    row.set_operations(work.flops);
    row.set_bytes(work.bytes);
    row.set_source(part.choice->source);
    if (!seconds[n]) continue;
    row.set_seconds(*seconds[n]);
    if (ceilings) row.set_peak_share(ceilings->LeastSeconds(part.subject) / *seconds[n]);
  }
  if (!design.parts[0].in_model) return profile;
  std::ranges::stable_sort(
      profile.pointer_begin(), profile.pointer_end(), std::greater(),
      [](const v1::KernelProfile* row) { return row->calls() * row->seconds(); });
  return profile;
}

}  // namespace hone::server
