#include "server/building.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "worker/build_limit.h"
#include "worker/builder/protocol.h"
#include "worker/process/child.h"

namespace hone::server {
namespace {

constexpr double kLookSeconds = 0.1;

// Workers of CUDA devices, if there are any that build.
std::optional<Place> CudaBuilders(const Call& call) {
  Place place{.kind = "cuda", .builds = true};
  if (call.dispatcher.CountTakers(place) == 0) return std::nullopt;
  return place;
}

absl::StatusOr<std::string> BuildHere(const Call& call, std::string bitcode,
                                      const std::optional<std::string>& name) {
  using worker::BuildForm;
  HONE_ASSIGN_OR_RETURN(worker::File file, worker::File::InMemory(bitcode));
  const double limit = worker::BuildLimitSeconds(std::exchange(bitcode, {}).size());
  worker::Child builder("hone-builder");
  builder.Request(worker::Message::Of(name ? BuildForm::kLibrary : BuildForm::kAssembly,
                                      name.value_or(""), std::move(file)));
  const double deadline = Now() + limit;
  while (worker::AwaitReadable({builder.descriptor()}, Now() + kLookSeconds) < 0) {
    HONE_RETURN_IF_ERROR(call.wanted());
    if (Now() < deadline) continue;
    return absl::DeadlineExceededError(
        absl::StrCat("timed out in the build phase on the server: the limit is ", limit, " s"));
  }
  HONE_ASSIGN_OR_RETURN(const worker::Message reply, builder.Reply());
  return reply.file.Read();
}

// The candidates first.
std::vector<v1::Blob*> BitcodesOf(v1::Work& work) {
  std::vector<v1::Blob*> blobs;
  const auto add_plain = [&](auto& reference) {
    if (reference.has_plain_bitcode()) blobs.push_back(reference.mutable_plain_bitcode());
  };
  const auto add_context = [&](v1::Context& context) {
    add_plain(context);
    for (v1::Case& each : *context.mutable_cases()) add_plain(each);
  };
  const auto add = [&](auto& measuring) {
    for (v1::Blob& blob : *measuring.mutable_bitcodes()) blobs.push_back(&blob);
    if (measuring.has_context()) add_context(*measuring.mutable_context());
  };
  if (work.has_trials()) add(*work.mutable_trials());
  if (work.trials().has_yardstick()) blobs.push_back(work.mutable_trials()->mutable_yardstick());
  if (work.has_final()) add(*work.mutable_final());
  for (int n = 0; n < work.final().contexts_size(); ++n)
    add_context(*work.mutable_final()->mutable_contexts(n));
  if (work.has_run()) blobs.push_back(work.mutable_run()->mutable_bitcode());
  return blobs;
}

}  // namespace

absl::StatusOr<std::string> BuildForClient(const Call& call, const Subject& subject,
                                           std::string bitcode,
                                           const std::optional<std::string>& name) {
  std::optional<Place> place = Place{.local_name = kLocalProcessor};
  if (call.settings().farm) {
    place = subject.target.isa == target::Isa::kCuda ? CudaBuilders(call) : std::nullopt;
  } else if (subject.kernel.is_model) {
    place.reset();
  }
  if (!place) {
    absl::StatusOr<std::string> built;
    HONE_RETURN_IF_ERROR(InTurn(call, [&](const Call&) {
      return (built = BuildHere(call, std::move(bitcode), name)).status();
    }));
    return built;
  }

  BlobSet blobs(call.dispatcher.blobs());
  v1::Work work;
  v1::BuildWork& build = *work.mutable_build();
  *build.mutable_bitcode() = blobs.Add(std::move(bitcode));
  if (name) {
    build.set_library_name(*name);
  } else {
    build.set_assembly(true);
  }
  Order order = subject.OrderAt(*place, call);
  HONE_ASSIGN_OR_RETURN(Done done, PerformInTurn(call, std::move(order), std::move(work)));
  return std::move(*done.result.mutable_build()->mutable_artifact()->mutable_data());
}

absl::StatusOr<v1::Work> BuildForWorker(const Call& call, const v1::BuildRequest& request) {
  const double began = Now();
  HONE_ASSIGN_OR_RETURN(auto leased, call.dispatcher.Leased(call.caller.token, request.lease()));
  auto& [order, work] = leased;
  const std::vector<v1::Blob*> bitcodes = BitcodesOf(work);
  v1::Work building;
  v1::CrossWork& cross = *building.mutable_cross();
  for (const v1::Blob* bitcode : bitcodes) *cross.add_bitcodes() = *bitcode;
  if (work.trials().best_seconds() > 0) cross.set_brief(work.trials().bitcodes_size());

  const Place any{.builds = true};
  order.place = order.place.kind == "cuda" ? CudaBuilders(call).value_or(any) : any;
  const Wanted wanted = [&] {
    HONE_RETURN_IF_ERROR(call.wanted());
    return call.dispatcher.Stored(call.caller.token, request.lease()).status();
  };
  HONE_RETURN_IF_ERROR(call.dispatcher.Perform(order, std::move(building), wanted, [&](Done& done) {
    for (int n = 0; n < bitcodes.size(); ++n) {
      bitcodes[n]->Swap(done.result.mutable_cross()->mutable_built(n));
    }
    return absl::OkStatus();
  }));
  if (work.ByteSizeLong() > INT32_MAX) {
    return absl::InvalidArgumentError(
        "the model is too large for a run-only worker: its libraries have 2 GiB or more");
  }
  Shorten(work, Now() - began);
  return std::move(work);
}

}  // namespace hone::server
