#include "worker/builders.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "hone/v1/worker.pb.h"

namespace hone::worker {
namespace {

// LLD keeps a little memory from every link.
constexpr int kBuildsPerProcess = 1000;
constexpr size_t kMostKept = 64;

absl::StatusOr<std::string> Artifact(const absl::StatusOr<Message>& reply) {
  HONE_RETURN_IF_ERROR(reply.status());
  return reply->file.Read();
}

absl::StatusOr<std::string> Unpack(const std::string& serialized) {
  v1::Built built;
  if (built.ParseFromString(serialized) && built.has_library()) return built.library();
  const bool late = built.failure().code() == static_cast<int>(absl::StatusCode::kDeadlineExceeded);
  return absl::Status(late ? absl::StatusCode::kDeadlineExceeded : absl::StatusCode::kInternal,
                      built.failure().message());
}

}  // namespace

void Builders::StopAll() {
  for (Builder& builder : builders_) {
    builder.child.Stop();
    builder.position = -1;
  }
}

std::vector<absl::StatusOr<std::string>> Builders::Build(absl::Span<const std::string> bitcodes,
                                                         const BuildOptions& options,
                                                         const Cancellation& cancellation,
                                                         absl::FunctionRef<bool(int)> may_start) {
  std::vector<absl::StatusOr<std::string>> results;
  Stream(bitcodes, options, cancellation, may_start,
         [&](int position, const absl::StatusOr<std::string>& result) {
           if (position >= results.size()) results.resize(position + 1);
           results[position] = result;
           return absl::OkStatus();
         })
      .IgnoreError();
  return results;
}

absl::Status Builders::Stream(absl::Span<const std::string> bitcodes, const BuildOptions& options,
                              const Cancellation& cancellation,
                              absl::FunctionRef<bool(int)> may_start, OnBuilt on_built) {
  std::deque<Built> ready;
  int next = 0;
  while (true) {
    for (Builder& builder : builders_) {
      for (; builder.position < 0 && next < bitcodes.size() && cancellation.status().ok() &&
             may_start(next);
           ++next) {
        if (std::optional<Built> built = Start(builder, next, bitcodes[next], options)) {
          ready.push_back(*std::move(built));
        }
      }
    }
    // Every builder that has finished gets more to do before `on_built` takes its time.
    if (std::optional<Built> built = Collect(options, cancellation, /*wait=*/ready.empty())) {
      ready.push_back(*std::move(built));
    } else if (ready.empty()) {
      return absl::OkStatus();
    } else if (absl::Status status = on_built(ready[0].first, ready[0].second); status.ok()) {
      ready.pop_front();
    } else {
      StopAll();
      return status;
    }
  }
}

std::optional<Builders::Built> Builders::Start(Builder& builder, int position,
                                               const std::string& bitcode,
                                               const BuildOptions& options) {
  if (prebuilt_) return Built(position, Unpack(bitcode));
  const bool candidate = options.form == BuildForm::kLibrary && options.name == kCandidateName;
  if (const std::string* kept = candidate ? FindKept(bitcode) : nullptr) {
    return Built(position, *kept);
  }
  absl::StatusOr<File> file = File::InMemory(bitcode);
  if (!file.ok()) return Built(position, file.status());
  if (++builder.builds % kBuildsPerProcess == 0) builder.child.Stop();
  builder.child.Start();
  builder.child.Request(Message::Of(options.form, options.name, *std::move(file)));
  builder.position = position;
  builder.deadline = Now() + options.limit_seconds;
  return std::nullopt;
}

std::optional<Builders::Built> Builders::Collect(const BuildOptions& options,
                                                 const Cancellation& cancellation, bool wait) {
  std::vector<Builder*> busy;
  for (Builder& builder : builders_) {
    if (builder.position >= 0) busy.push_back(&builder);
  }
  if (busy.empty()) return std::nullopt;

  std::ranges::sort(busy, {}, &Builder::deadline);
  std::vector<int> descriptors;
  descriptors.reserve(busy.size() + 1);
  for (const Builder* builder : busy) descriptors.push_back(builder->child.descriptor());
  descriptors.push_back(cancellation.descriptor());
  const double deadline = std::min(busy[0]->deadline, options.deadline);
  const int ready = AwaitReadable(descriptors, wait ? deadline : 0);
  if (ready < 0 && Now() < deadline) return std::nullopt;

  const bool replied = ready >= 0 && ready < busy.size();
  Builder& builder = *busy[replied ? ready : 0];
  absl::StatusOr<std::string> result = absl::CancelledError();
  if (replied) {
    result = Artifact(builder.child.Reply());
  } else if (ready < 0 && builder.deadline <= options.deadline) {
    result =
        absl::DeadlineExceededError(absl::StrFormat("the limit is %.3g s", options.limit_seconds));
  }
  // After any failure, LLVM's or LLD's state is not to be trusted.
  if (!result.ok()) builder.child.Stop();
  return Built(std::exchange(builder.position, -1), std::move(result));
}

void Builders::Keep(const std::string& bitcode, const std::string& library) {
  if (prebuilt_ || FindKept(bitcode) != nullptr) return;
  if (kept_.size() == kMostKept) kept_.pop_front();
  kept_.emplace_back(bitcode, library);
}

const std::string* Builders::FindKept(const std::string& bitcode) const {
  const auto kept = std::ranges::find(kept_, bitcode, &decltype(kept_)::value_type::first);
  return kept == kept_.end() ? nullptr : &kept->second;
}

}  // namespace hone::worker
