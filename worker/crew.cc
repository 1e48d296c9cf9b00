#include "worker/crew.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/status/macros.h"
#include "log/log.h"
#include "worker/gpus.h"
#include "worker/runner/confinement.h"

namespace hone::worker {
namespace {

constexpr char kProcessor[] = "cpu";

}  // namespace

Crew::Crew(Flags flags, std::shared_ptr<Link> link, v1::Device host,
           std::function<void(const absl::Status&)> fail)
    : flags_(std::move(flags)),
      link_(std::move(link)),
      host_(std::move(host)),
      fail_(std::move(fail)) {}

bool Crew::IsNamed(const std::string& local_name) const {
  return std::ranges::count(flags_.devices, local_name) > 0;
}

void Crew::OfferProcessor() {
  if (flags_.devices.empty() || IsNamed(kProcessor)) {
    Offer(kProcessor, {.device = host_, .host = host_, .run_only = flags_.run_only});
  }
}

absl::Status Crew::OfferGpus() {
  if (flags_.devices == std::vector<std::string>{kProcessor}) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(AwaitDemandForGpus(*link_, flags_.name));
  const FoundGpus found = FindGpus();
  std::vector<std::string> names = {kProcessor};
  for (const FoundGpu& gpu : found.gpus) names.push_back(gpu.local_name);
  for (const std::string& name : flags_.devices) {
    if (std::ranges::count(names, name) > 0) continue;
    const auto absence = found.absences.find(name.substr(0, name.find(':')));
    return absl::InvalidArgumentError(
        absl::StrCat("--devices: this machine has no '", name, "'",
                     absence == found.absences.end() ? "" : ": " + absence->second, "; it has ",
                     absl::StrJoin(names, ", ")));
  }

  v1::Inventory inventory;
  inventory.mutable_absences()->insert(found.absences.begin(), found.absences.end());
  for (const FoundGpu& gpu : found.gpus) {
    // A farm has the processor already, under its own name.
    const bool usual = !flags_.farm || !gpu.is_host_processor;
    if (flags_.devices.empty() ? !usual : !IsNamed(gpu.local_name)) continue;
    inventory.add_local_names(gpu.local_name);
    Offer(gpu.local_name,
          {gpu.device, host_, gpu.ordinal, /*apart=*/!gpu.is_host_processor, flags_.run_only});
  }
  return ReportGpus(*link_, flags_.name, inventory);
}

void Crew::Offer(const std::string& local_name, const Post& post) {
  v1::SyncRequest identity;
  identity.set_worker_name(flags_.name);
  identity.set_local_name(local_name);
  *identity.mutable_device() = post.device;
  identity.set_version(HONE_VERSION);
  identity.set_run_only(post.run_only);
  identity.set_names_device(!post.is_gpu() && !flags_.device_name.empty());
  const std::vector<std::string> confinement = Confinement(post.is_gpu());
  identity.mutable_confinement()->Assign(confinement.begin(), confinement.end());

  const std::lock_guard lock(mutex_);
  if (draining_) return;
  if (flags_.farm) {
    Log("offering", {{"worker", flags_.name},
                     {"local_name", local_name},
                     {"model", post.device.model()},
                     {"confinement", absl::StrJoin(confinement, ",")}});
  }
  Connection& connection = connections_.emplace_back(link_, std::move(identity));
  threads_.emplace_back([this, &connection, post] { Serve(connection, post); });
}

void Crew::Serve(Connection& connection, const Post& post) {
  Supervisor supervisor(connection, flags_.name, post);
  v1::Result result;
  while (true) {
    const absl::StatusOr<std::optional<v1::Work>> answer = connection.Exchange(result);
    if (!answer.ok()) return fail_(answer.status());
    if (!answer->has_value()) return;
    const v1::Work& work = **answer;
    result.Clear();
    if (work.lease().empty()) {
      supervisor.Rest();
      continue;
    }
    connection.Hold(work.lease(), [&] {
      std::unique_lock alone(processor_, std::defer_lock);
      std::shared_lock among_others(processor_, std::defer_lock);
      if (const std::lock_guard in_line(line_); post.apart) {
        among_others.lock();
      } else {
        alone.lock();
      }
      result = supervisor.Do(work);
    });
    if (flags_.farm && result.has_failure()) {
      Log("work_failed", {{"reason", result.failure().message()}});
    }
  }
}

void Crew::Drain() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
  for (Connection& connection : connections_) connection.Drain();
  threads_.clear();
}

}  // namespace hone::worker
