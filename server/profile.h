// How far a library's parts are from what the device can do.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "hone/v1/hone.pb.h"
#include "server/design.h"

namespace hone::server {

using Profile = google::protobuf::RepeatedPtrField<v1::KernelProfile>;

// A device's description has no clock and no bandwidth, so these are timed, for about `seconds`, on
// the device and the threads of `like`: the operations in a second of an untuned product, and the
// bytes in a second of a copy that touches `bytes`.
absl::StatusOr<double> TimeProduct(const Call& call, const Subject& like, double seconds);
absl::StatusOr<double> TimeCopy(const Call& call, const Subject& like, double bytes,
                                double seconds);

struct Ceilings {
  static absl::StatusOr<Ceilings> Time(const Call& call, const Subject& model,
                                       const Design& design);

  // Of one typical call, were it as fast as the product or the copies.
  double LeastSeconds(const Subject& kernel) const;

  double product_rate;
  double near_rate;  // Of a copy within the caches.
  double far_rate;   // Of one as large as the model's weights.
};

// A model's part that takes the most time in all first; a lone kernel's in their order. `seconds`
// has the time of one call of each part, where that is known.
Profile MakeProfile(const Design& design, absl::Span<const std::optional<double>> seconds,
                    const std::optional<Ceilings>& ceilings);

}  // namespace hone::server
