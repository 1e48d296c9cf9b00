// The hone-runner children, each of which holds the inputs and expected outputs of one case.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "worker/cases.h"
#include "worker/connection.h"
#include "worker/post.h"
#include "worker/process/child.h"

namespace hone::worker {

// A few timed cases keep their runners until the context or the seed changes. Any other case has
// one only until the next is needed. Each call that takes `result` adds to its `setup_seconds`.
class Runners {
 public:
  using Build = std::function<absl::StatusOr<File>(const v1::Blob& bitcode)>;

  // `post` must outlive it.
  Runners(Connection& connection, std::string worker_name, const Post& post, Build build);

  // Readies the timed cases. After this, measuring at them builds nothing, so it may go on amid
  // other builds. InvalidArgument if no case of the context proves anything.
  absl::Status Prepare(const v1::Context& context, uint64_t seed, v1::Measurements& result);

  // Fails only if the work cannot go on.
  absl::StatusOr<v1::Measurement> Measure(const Case& at, uint64_t seed,
                                          const absl::StatusOr<File>& library, const Plan& plan,
                                          v1::Measurements& result);

  // A plain library that is not given is built when it is first needed. Only those of the latest
  // context are kept.
  bool HasPlain(const Case& at) const;
  void GivePlain(const Case& at, File library);

  absl::Status Run(const v1::RunWork& work, v1::RunResult& result);

  // Stops those that hold no case. For a processor, has one started ahead if no other is left.
  void Tidy();

  // Lets go of every tensor and library.
  void Rest();

 private:
  using Blobs = google::protobuf::Map<std::string, v1::Blob>;

  struct Held {
    std::unique_ptr<Child> child;
    std::string key;  // Its case's; empty until it is ready.
    bool timed = false;
    double bytes = 0;
  };

  // The one that holds the case.
  absl::StatusOr<Child*> Use(const Case& at, uint64_t seed, v1::Measurements& result);
  // Adds a runner for the case. The result is whether a match proves anything.
  absl::StatusOr<bool> Expect(const Case& at, uint64_t seed);
  // Adds a runner, and stops the earliest others if memory is short.
  absl::Status Load(const v1::Blob& program, const Blobs& inputs, int threads);
  absl::StatusOr<File> PlainLibrary(const Case& at);
  absl::StatusOr<Message> Ask(Child& runner, const RunnerRequest& request, File file = {},
                              std::string text = "");

  Connection& connection_;
  const std::string worker_name_;
  const Post& post_;
  const Build build_;
  std::unique_ptr<Child> unused_;

  std::pair<std::string, uint64_t> context_;  // The id and the seed that the next four are for.
  std::list<Held> held_;                      // The least lately used first.
  std::set<std::string> unproving_;           // The keys of cases whose outputs are all NaN.
  bool proven_ = false;   // Whether some case is not one of those, or need not be.
  bool crowded_ = false;  // Whether the device could not have two at once.

  std::string plain_context_;
  std::map<std::string, File> plain_;
};

}  // namespace hone::worker
