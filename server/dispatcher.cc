#include "server/dispatcher.h"

#include <algorithm>
#include <limits>
#include <random>
#include <ranges>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "log/log.h"
#include "server/cores.h"
#include "server/vetting.h"

namespace hone::server {
namespace {

constexpr double kLongestPollSeconds = 3;
constexpr int kPollsPerLease = 5;
// Twice a worker's longest pause between attempts to connect.
constexpr double kReturnSeconds = 4;

Worker ToWorker(int64_t token, const v1::SyncRequest& request) {
  const v1::Device& device = request.device();
  return {.name = request.worker_name(),
          .place = {device.fingerprint(), request.local_name(), device.kind(), !request.run_only()},
          .token = token,
          .names_device = request.names_device(),
          .leaving = request.leaving(),
          .confinement = {request.confinement().begin(), request.confinement().end()}};
}

bool IsLocal(const Member& member) { return member.name == kLocalWorker; }

}  // namespace

Dispatcher::Dispatcher(database::Database& database, const Settings& settings)
    : database_(database),
      settings_(settings),
      prefix_(absl::StrCat(absl::Hex(std::random_device()()), "-")),
      machine_(settings.farm ? std::numeric_limits<int>::max() : 1),
      cores_(UsableCores()),
      queue_(prefix_, settings),
      gpus_wanted_(settings.farm) {}

// No user has more in the line for the cores than could run at once.
absl::Status Dispatcher::Compute(const std::string& user, const Wanted& wanted,
                                 absl::FunctionRef<absl::Status()> body) {
  mutex_.Lock();
  Turns& own = cores_by_user_.try_emplace(user, UsableCores()).first->second;
  mutex_.Unlock();
  return own.Take(wanted, [&] { return cores_.Take(wanted, body); });
}

absl::Status Dispatcher::Perform(Order order, v1::Work work, const Wanted& wanted,
                                 absl::FunctionRef<absl::Status(Done&)> accept) {
  HONE_RETURN_IF_ERROR(wanted());
  const Place place = order.place;
  std::optional<absl::StatusOr<Done>> done;
  mutex_.Lock();
  const Queue::Ticket ticket = queue_.Submit(std::move(order), std::move(work), Now());
  waiters_.Stir();
  absl::Status status = waiters_.Await(mutex_, wanted, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    done = queue_.Collect(ticket);
    if (!done && !local_failure_.ok() && queue_.roster().CountTakers(place) == 0) {
      done = local_failure_;
    }
    return done.has_value();
  });
  mutex_.Unlock();

  if (status.ok()) status = done->status();
  if (status.ok()) {
    const v1::Result& result = (*done)->result;
    status = result.has_failure() ? ToStatus(result.failure()) : accept(**done);
  }
  const absl::MutexLock lock(&mutex_);
  queue_.Close(ticket);
  waiters_.Stir();
  return status;
}

absl::StatusOr<v1::Device> Dispatcher::LocalDevice(const Wanted& wanted) {
  const absl::MutexLock lock(&mutex_);
  absl::StatusOr<v1::Device> device;
  HONE_RETURN_IF_ERROR(waiters_.Await(mutex_, wanted, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto found = local_devices_.find(kLocalProcessor);
    if (found != local_devices_.end()) device = found->second;
    if (!device.ok() && !local_failure_.ok()) device = local_failure_;
    return device.ok() || !local_failure_.ok();
  }));
  return device;
}

absl::StatusOr<LocalDevices> Dispatcher::AllLocalDevices(const Wanted& wanted) {
  if (settings_.farm) return LocalDevices();
  const absl::MutexLock lock(&mutex_);
  if (!std::exchange(gpus_wanted_, true)) waiters_.Stir();
  absl::StatusOr<LocalDevices> all;
  HONE_RETURN_IF_ERROR(waiters_.Await(mutex_, wanted, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto heard = [&](const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return local_devices_.contains(name);
    };
    if (heard(kLocalProcessor) && inventory_ &&
        std::ranges::all_of(inventory_->local_names(), heard)) {
      all = LocalDevices{local_devices_,
                         {inventory_->absences().begin(), inventory_->absences().end()}};
    } else if (!local_failure_.ok()) {
      all = local_failure_;
    }
    return all.ok() || !local_failure_.ok();
  }));
  return all;
}

absl::Status Dispatcher::AwaitWorkers(const Wanted& wanted, const std::optional<Place>& enough) {
  const absl::MutexLock lock(&mutex_);
  return waiters_.Await(mutex_, wanted, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !settings_.farm || Now() > started_ + kReturnSeconds ||
           (enough && queue_.roster().CountTakers(*enough) > 0);
  });
}

int Dispatcher::CountTakers(const Place& place) {
  const absl::MutexLock lock(&mutex_);
  return queue_.roster().CountTakers(place);
}

bool Dispatcher::HasHadWorker(const std::string& device) {
  const absl::MutexLock lock(&mutex_);
  return devices_heard_.contains(device);
}

void Dispatcher::Describe(v1::DeviceStatus& status) {
  const absl::MutexLock lock(&mutex_);
  const Roster& roster = queue_.roster();
  std::set<std::string> states;
  for (const auto& [id, member] : roster.members()) {
    if (member.place.device != status.fingerprint()) continue;
    const std::string* reason = roster.reputation.WhySetAside(member.key);
    v1::WorkerStatus& worker = *status.add_worker_list();
    worker.set_name(member.name);
    worker.set_local_name(member.place.local_name);
    worker.set_state(member.leaving      ? "draining"
                     : reason != nullptr ? "set_aside"
                     : queue_.IsBusy(id) ? "busy"
                                         : "idle");
    if (reason != nullptr) worker.set_reason(*reason);
    worker.set_run_only(!member.place.builds);
    worker.mutable_confinement()->Assign(member.confinement.begin(), member.confinement.end());
    states.insert(worker.state());
  }
  std::ranges::sort(*status.mutable_worker_list(), {}, [](const v1::WorkerStatus& worker) {
    return std::tie(worker.name(), worker.local_name());
  });
  status.set_workers(status.worker_list_size());
  status.set_queue(queue_.CountWaiting(status.fingerprint()));
  status.set_state("detached");
  for (const char* state : {"draining", "set_aside", "idle", "busy"}) {
    if (states.contains(state)) status.set_state(state);
  }
}

int64_t Dispatcher::lost_leases() {
  const absl::MutexLock lock(&mutex_);
  return queue_.lost_leases();
}

std::string Dispatcher::NewId() {
  const absl::MutexLock lock(&mutex_);
  return absl::StrCat(prefix_, ++serial_);
}

double Dispatcher::PollDeadline() const {
  return Now() + std::min(kLongestPollSeconds, settings_.lease_seconds / kPollsPerLease);
}

// Stores the device of a worker that is new. The first of its workers to name it has its way.
absl::Status Dispatcher::Enrol(const std::string& id, const v1::SyncRequest& request) {
  const std::string& fingerprint = request.device().fingerprint();
  bool rename = request.names_device();
  {
    const absl::MutexLock lock(&mutex_);
    if (queue_.roster().Find(id) != nullptr) return absl::OkStatus();
    for (const auto& [other, member] : queue_.roster().members()) {
      rename &= !member.names_device || member.place.device != fingerprint;
    }
  }
  HONE_ASSIGN_OR_RETURN(v1::Device stored, database_.AddDevice(request.device(), rename));
  Log("worker_joined", {{"worker", request.worker_name()},
                        {"local_name", request.local_name()},
                        {"device", stored.name()}});
  const absl::MutexLock lock(&mutex_);
  devices_heard_.insert(fingerprint);
  if (!settings_.farm && request.worker_name() == kLocalWorker) {
    local_devices_[request.local_name()] = std::move(stored);
    local_failure_ = absl::OkStatus();
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::SyncResponse> Dispatcher::Sync(int64_t token, const v1::SyncRequest& request,
                                                  const Wanted& wanted) {
  HONE_RETURN_IF_ERROR(CheckWorker(request));
  const std::string id = absl::StrCat(token, "/", request.worker_id());
  const std::string& lease = request.working_on();
  if (lease.empty() && !request.leaving()) HONE_RETURN_IF_ERROR(Enrol(id, request));

  v1::SyncResponse response;
  const absl::MutexLock lock(&mutex_);
  // Such a call must not bring back a worker that has left or been lost.
  if ((!lease.empty() || request.leaving()) && queue_.roster().Find(id) == nullptr) {
    response.set_cancelled(!lease.empty());
    return response;
  }
  queue_.Hear(id, ToWorker(token, request), Now());
  const std::optional<Queue::Ticket> ticket = queue_.Report(id, request.result(), Now());
  const bool farewell = request.leaving() && lease.empty();
  if (farewell) queue_.Dismiss([&](const Member& member) { return member.id == id; }, Now());
  if (lease.empty()) waiters_.Stir();
  HONE_RETURN_IF_ERROR(waiters_.Await(mutex_, wanted, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !ticket || !queue_.IsOpen(*ticket);
  }));
  if (farewell) return response;

  const double deadline = PollDeadline();
  HONE_RETURN_IF_ERROR(waiters_.Await(mutex_, wanted, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const double now = Now();
    if (!lease.empty()) {
      response.set_cancelled(!queue_.Holds(id, lease));
    } else if (std::optional<v1::Work> work = queue_.Take(id, now)) {
      *response.mutable_work() = *std::move(work);
    }
    return response.cancelled() || response.has_work() || now >= deadline;
  }));
  return response;
}

absl::StatusOr<v1::SurveyResponse> Dispatcher::Survey(const v1::SurveyRequest& request,
                                                      const Wanted& wanted) {
  const absl::MutexLock lock(&mutex_);
  if (!request.has_inventory()) {
    const double deadline = PollDeadline();
    HONE_RETURN_IF_ERROR(waiters_.Await(
        mutex_, wanted,
        [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return gpus_wanted_ || Now() >= deadline; }));
  } else if (!settings_.farm && request.worker_name() == kLocalWorker) {
    inventory_ = request.inventory();
    waiters_.Stir();
  }
  v1::SurveyResponse response;
  response.set_wanted(gpus_wanted_);
  return response;
}

absl::StatusOr<std::pair<Order, v1::Work>> Dispatcher::Leased(int64_t token,
                                                              const std::string& lease) {
  const absl::MutexLock lock(&mutex_);
  return queue_.Leased(token, lease);
}

absl::StatusOr<int64_t> Dispatcher::Stored(int64_t token, const std::string& lease) {
  const absl::MutexLock lock(&mutex_);
  return queue_.Stored(token, lease);
}

absl::StatusOr<std::string> Dispatcher::Store(int64_t token, const std::string& lease,
                                              std::string bytes) {
  const absl::MutexLock lock(&mutex_);
  return queue_.Store(token, lease, std::move(bytes));
}

void Dispatcher::Expire() {
  const absl::MutexLock lock(&mutex_);
  queue_.Expire(Now());
  waiters_.Stir();
}

void Dispatcher::DismissWorkersOf(int64_t token) {
  const absl::MutexLock lock(&mutex_);
  queue_.Dismiss([&](const Member& member) { return member.token == token; }, Now());
  waiters_.Stir();
}

bool Dispatcher::HasLocalWorker() {
  const absl::MutexLock lock(&mutex_);
  return std::ranges::any_of(queue_.roster().members() | std::views::values, IsLocal);
}

bool Dispatcher::LoseLocalWorker() {
  const absl::MutexLock lock(&mutex_);
  queue_.Lose(IsLocal, "died", Now());
  inventory_.reset();
  const bool heard = !std::exchange(local_devices_, {}).empty();
  waiters_.Stir();
  return heard;
}

void Dispatcher::DespairOfLocalWorker(absl::Status reason) {
  const absl::MutexLock lock(&mutex_);
  local_failure_ = std::move(reason);
  waiters_.Stir();
}

}  // namespace hone::server
