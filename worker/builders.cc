#include "worker/builders.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "clock/clock.h"
#include "core/status/macros.h"

namespace hone::worker {
namespace {

// Each takes 75 MB, and with more the timing, which is serial, would dominate anyway.
constexpr int kMostBuilders = 3;
// LLD keeps a little memory from every link.
constexpr int kBuildsPerProcess = 1000;
constexpr size_t kMostKept = 64;

absl::StatusOr<std::string> Artifact(const absl::StatusOr<Message>& reply) {
  HONE_RETURN_IF_ERROR(reply.status());
  return reply->file.Read();
}

}  // namespace

Builders::Builders(int cores) : builders_(std::min(cores, kMostBuilders)) {
  builders_[0].child.Start();
}

std::vector<absl::StatusOr<std::string>> Builders::Build(absl::Span<const std::string> bitcodes,
                                                         const BuildOptions& options,
                                                         const Cancellation& cancellation,
                                                         absl::FunctionRef<bool(int)> may_start) {
  std::vector<absl::StatusOr<std::string>> results;
  const bool candidates = options.form == BuildForm::kLibrary && options.name == kCandidateName;
  const auto start_next = [&](Builder& builder) {
    const std::string& bitcode = bitcodes[results.size()];
    if (const std::string* kept = candidates ? FindKept(bitcode) : nullptr) {
      results.emplace_back(*kept);
      return;
    }
    absl::StatusOr<File> file = File::InMemory(bitcode);
    results.emplace_back(file.ok() ? absl::CancelledError() : file.status());
    if (!file.ok()) return;
    if (++builder.builds % kBuildsPerProcess == 0) builder.child.Stop();
    builder.child.Start();
    builder.child.Request(Message::Of(options.form, options.name, *std::move(file)));
    builder.position = static_cast<int>(results.size()) - 1;
    builder.deadline = Now() + options.limit_seconds;
  };

  while (true) {
    std::vector<Builder*> busy;
    for (Builder& builder : builders_) {
      while (builder.position < 0 && results.size() < bitcodes.size() &&
             cancellation.status().ok() && may_start(static_cast<int>(results.size()))) {
        start_next(builder);
      }
      if (builder.position >= 0) busy.push_back(&builder);
    }
    if (busy.empty()) return results;

    std::ranges::sort(busy, {}, &Builder::deadline);
    std::vector<int> descriptors;
    descriptors.reserve(busy.size() + 1);
    for (const Builder* builder : busy) descriptors.push_back(builder->child.descriptor());
    descriptors.push_back(cancellation.descriptor());
    const int ready = AwaitReadable(descriptors, std::min(busy[0]->deadline, options.deadline));
    const bool replied = ready >= 0 && ready < busy.size();
    Builder& builder = *busy[replied ? ready : 0];
    absl::StatusOr<std::string>& result = results[std::exchange(builder.position, -1)];
    if (replied) {
      result = Artifact(builder.child.Reply());
    } else if (ready < 0 && builder.deadline <= options.deadline) {
      result = absl::DeadlineExceededError(
          absl::StrFormat("the limit is %.3g s", options.limit_seconds));
    }
    // After any failure, LLVM's or LLD's state is not to be trusted.
    if (!result.ok()) builder.child.Stop();
  }
}

void Builders::Keep(const std::string& bitcode, const std::string& library) {
  if (FindKept(bitcode) != nullptr) return;
  if (kept_.size() == kMostKept) kept_.pop_front();
  kept_.emplace_back(bitcode, library);
}

const std::string* Builders::FindKept(const std::string& bitcode) const {
  const auto kept = std::ranges::find(kept_, bitcode, &decltype(kept_)::value_type::first);
  return kept == kept_.end() ? nullptr : &kept->second;
}

}  // namespace hone::worker
