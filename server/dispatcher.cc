#include "server/dispatcher.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "core/status/macros.h"

namespace hone::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kWantedPeriod(100);
constexpr std::chrono::seconds kLongPoll(3);

absl::Status ToStatus(const v1::Failure& failure) {
  const int code = failure.code();
  const bool known = code > 0 && code <= static_cast<int>(absl::StatusCode::kDataLoss);
  return {known ? static_cast<absl::StatusCode>(code) : absl::StatusCode::kInternal,
          failure.message()};
}

}  // namespace

Dispatcher::Dispatcher(database::Database& database)
    : database_(database),
      prefix_(absl::StrCat(absl::Hex(std::random_device()()), "-")),
      queue_(prefix_) {}

absl::Status Dispatcher::Await(std::unique_lock<std::mutex>& lock, const Wanted& wanted,
                               absl::FunctionRef<bool()> done) {
  while (!done()) {
    HONE_RETURN_IF_ERROR(wanted());
    changed_.wait_for(lock, kWantedPeriod);
  }
  return absl::OkStatus();
}

absl::Status Dispatcher::TakeTurn(const Wanted& wanted, absl::FunctionRef<absl::Status()> body) {
  std::unique_lock lock(mutex_);
  const auto place = turns_.insert(turns_.end(), ++serial_);
  const absl::Cleanup leave = [&] {
    if (!lock.owns_lock()) lock.lock();
    turns_.erase(place);
    if (!turns_.empty()) changed_.notify_all();
  };
  HONE_RETURN_IF_ERROR(Await(lock, wanted, [&] { return turns_.begin() == place; }));
  lock.unlock();
  return body();
}

absl::Status Dispatcher::Perform(const Place& place, v1::Work work, const Wanted& wanted,
                                 absl::FunctionRef<absl::Status(v1::Result&)> accept) {
  std::unique_lock lock(mutex_);
  const Queue::Ticket ticket = queue_.Submit(place, std::move(work), Clock::now());
  changed_.notify_all();
  const absl::Cleanup close = [&] {
    if (!lock.owns_lock()) lock.lock();
    queue_.Close(ticket);
    changed_.notify_all();
  };
  std::optional<absl::StatusOr<v1::Result>> result;
  HONE_RETURN_IF_ERROR(Await(lock, wanted, [&] {
    result = queue_.Collect(ticket);
    if (!result && !local_failure_.ok() && queue_.CountAt(place) == 0) result = local_failure_;
    return result.has_value();
  }));
  lock.unlock();
  HONE_RETURN_IF_ERROR(result->status());
  return (*result)->has_failure() ? ToStatus((*result)->failure()) : accept(**result);
}

absl::StatusOr<v1::Device> Dispatcher::LocalDevice(const Wanted& wanted) {
  std::unique_lock lock(mutex_);
  const auto heard = [&] { return local_devices_.contains(kLocalProcessor); };
  HONE_RETURN_IF_ERROR(Await(lock, wanted, [&] { return heard() || !local_failure_.ok(); }));
  if (!heard()) return local_failure_;
  return local_devices_.at(kLocalProcessor);
}

absl::StatusOr<LocalDevices> Dispatcher::AllLocalDevices(const Wanted& wanted) {
  std::unique_lock lock(mutex_);
  if (!std::exchange(gpus_wanted_, true)) changed_.notify_all();
  const auto heard = [&](const std::string& name) { return local_devices_.contains(name); };
  const auto whole = [&] {
    return heard(kLocalProcessor) && inventory_ &&
           std::ranges::all_of(inventory_->local_names(), heard);
  };
  HONE_RETURN_IF_ERROR(Await(lock, wanted, [&] { return whole() || !local_failure_.ok(); }));
  if (!whole()) return local_failure_;
  return LocalDevices{local_devices_,
                      {inventory_->absences().begin(), inventory_->absences().end()}};
}

int Dispatcher::CountWorkers(const std::string& device) {
  const std::lock_guard lock(mutex_);
  return queue_.CountAt({device});
}

std::string Dispatcher::NewId() {
  const std::lock_guard lock(mutex_);
  return absl::StrCat(prefix_, ++serial_);
}

absl::StatusOr<v1::SyncResponse> Dispatcher::Sync(const v1::SyncRequest& request,
                                                  const Wanted& wanted) {
  const std::string& id = request.worker_id();
  const v1::Device& device = request.device();
  if (id.empty() || device.fingerprint().empty() || device.target().cores() < 1 ||
      device.target().isa() < v1::ISA_AVX2 || device.target().isa() > v1::Isa_MAX) {
    return absl::InvalidArgumentError("a worker must give its id and describe its device");
  }
  std::unique_lock lock(mutex_);
  if (!queue_.Knows(id)) {
    HONE_ASSIGN_OR_RETURN(v1::Device stored, database_.AddDevice(device));
    if (request.worker_name() == kLocalWorker) {
      local_devices_[request.local_name()] = std::move(stored);
      local_failure_ = absl::OkStatus();
    }
    changed_.notify_all();
  }
  queue_.Hear(id, {request.worker_name(), {device.fingerprint(), request.local_name()}},
              Clock::now());

  if (const std::optional<Queue::Ticket> ticket = queue_.Report(request.result())) {
    changed_.notify_all();
    HONE_RETURN_IF_ERROR(Await(lock, wanted, [&] { return !queue_.IsOpen(*ticket); }));
  }

  v1::SyncResponse response;
  const Clock::time_point deadline = Clock::now() + kLongPoll;
  HONE_RETURN_IF_ERROR(Await(lock, wanted, [&] {
    if (!request.working_on().empty()) {
      response.set_cancelled(!queue_.IsLive(request.working_on()));
    } else if (std::optional<v1::Work> work = queue_.Take(id)) {
      *response.mutable_work() = *std::move(work);
    }
    return response.cancelled() || response.has_work() || Clock::now() >= deadline;
  }));
  return response;
}

absl::StatusOr<v1::SurveyResponse> Dispatcher::Survey(const v1::SurveyRequest& request,
                                                      const Wanted& wanted) {
  std::unique_lock lock(mutex_);
  if (!request.has_inventory()) {
    const Clock::time_point deadline = Clock::now() + kLongPoll;
    HONE_RETURN_IF_ERROR(
        Await(lock, wanted, [&] { return gpus_wanted_ || Clock::now() >= deadline; }));
  } else if (request.worker_name() == kLocalWorker) {
    inventory_ = request.inventory();
    changed_.notify_all();
  }
  v1::SurveyResponse response;
  response.set_wanted(gpus_wanted_);
  return response;
}

absl::StatusOr<std::string> Dispatcher::Store(const std::string& lease, std::string bytes) {
  const std::lock_guard lock(mutex_);
  return queue_.Store(lease, std::move(bytes));
}

void Dispatcher::Expire() {
  const std::lock_guard lock(mutex_);
  if (queue_.Expire(Clock::now())) changed_.notify_all();
}

bool Dispatcher::HasLocalWorker() {
  const std::lock_guard lock(mutex_);
  return queue_.CountNamed(kLocalWorker) > 0;
}

bool Dispatcher::LoseLocalWorker() {
  const std::lock_guard lock(mutex_);
  queue_.LoseNamed(kLocalWorker, Clock::now());
  changed_.notify_all();
  inventory_.reset();
  return !std::exchange(local_devices_, {}).empty();
}

void Dispatcher::DespairOfLocalWorker(absl::Status reason) {
  const std::lock_guard lock(mutex_);
  local_failure_ = std::move(reason);
  changed_.notify_all();
}

}  // namespace hone::server
