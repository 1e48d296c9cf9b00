// Jobs, which outlive the calls that start them. hone.proto says what each call does.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "hone/v1/hone.pb.h"
#include "server/activity.h"
#include "server/assignment.h"
#include "server/call.h"
#include "server/live_job.h"

namespace hone::server {

// Thread-safe. Each job has a thread, and counts as a call in `activity`. All end once that leaves.
class Jobs {
 public:
  // Since the server started.
  struct Totals {
    int64_t running = 0;
    int64_t trials = 0;
    std::map<std::string, int64_t> ended;  // By state.
  };

  Jobs(database::Database& database, Dispatcher& dispatcher, Activity& activity);
  ~Jobs();

  // Goes on with the jobs that the last server of this kind left.
  absl::Status Resume(const Tokens& tokens);

  absl::StatusOr<v1::TuneAccepted> Submit(const Call& call, v1::TuneRequest::Start request);
  absl::StatusOr<v1::TuneSummary> Watch(const Call& call, const std::string& id,
                                        const std::function<void(const v1::TuneProgress&)>& show);
  absl::StatusOr<v1::ListJobsResponse> List(const v1::ListJobsRequest& request);
  // The job is told even if the call is no longer wanted.
  absl::StatusOr<v1::Job> Cancel(const Call& call, const std::string& id);

  // Lets go of the jobs that have ended, and stores any end that the disk had no room for.
  void Tend();

  Totals totals();

 private:
  // The row, and the job itself if this server has it.
  absl::StatusOr<std::pair<database::JobRow, std::shared_ptr<LiveJob>>> Find(const std::string& id);
  absl::StatusOr<std::optional<v1::TuneAccepted>> Admit(const Call& call,
                                                        const std::string& request_id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Launch(database::JobRow row, const Caller& caller, std::optional<Assignment> assignment)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<database::JobState> Run(LiveJob& live, std::optional<Assignment> assignment);
  double Share(const database::JobRow& job);

  database::Database& database_;
  Dispatcher& dispatcher_;
  Activity& activity_;

  absl::Mutex mutex_;
  std::map<int64_t, std::shared_ptr<LiveJob>> live_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, std::jthread> threads_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, int64_t> ended_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int64_t> trials_ = 0;
};

}  // namespace hone::server
