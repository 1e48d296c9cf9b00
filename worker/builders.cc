#include "worker/builders.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "hone/v1/worker.pb.h"
#include "worker/build_limit.h"

namespace hone::worker {
namespace {

// LLD keeps a little memory from every link.
constexpr int kBuildsPerProcess = 1000;
constexpr size_t kMostKept = 64;
// What is larger is not kept, and neither is the builder that made it.
constexpr int64_t kLargeBytes = 4 << 20;

absl::StatusOr<File> Artifact(absl::StatusOr<Message> reply) {
  HONE_RETURN_IF_ERROR(reply.status());
  return std::move(reply->file);
}

absl::StatusOr<File> Unpack(const File& serialized) {
  v1::Built built;
  HONE_ASSIGN_OR_RETURN(const std::string bytes, serialized.Read());
  if (built.ParseFromString(bytes) && built.has_library()) return File::InMemory(built.library());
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

std::vector<absl::StatusOr<File>> Builders::Build(absl::Span<const File> bitcodes,
                                                  const BuildOptions& options,
                                                  const Cancellation& cancellation,
                                                  absl::FunctionRef<bool(int)> may_start) {
  std::vector<absl::StatusOr<File>> results;
  Stream(bitcodes, options, cancellation, may_start,
         [&](int position, absl::StatusOr<File>& result) {
           if (position >= results.size()) results.resize(position + 1);
           results[position] = std::move(result);
           return absl::OkStatus();
         })
      .IgnoreError();
  return results;
}

absl::Status Builders::Stream(absl::Span<const File> bitcodes, const BuildOptions& options,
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

std::optional<Builders::Built> Builders::Start(Builder& builder, int position, const File& bitcode,
                                               const BuildOptions& options) {
  if (prebuilt_) return Built(position, Unpack(bitcode));
  const bool candidate = options.form == BuildForm::kLibrary && options.name == kCandidateName;
  if (const std::string* kept = candidate ? FindKept(bitcode) : nullptr) {
    return Built(position, File::InMemory(*kept));
  }
  absl::StatusOr<File> file = bitcode.Share();
  if (!file.ok()) return Built(position, file.status());
  if (++builder.builds % kBuildsPerProcess == 0) builder.child.Stop();
  builder.child.Start();
  builder.child.Request(Message::Of(options.form, options.name, *std::move(file)));
  builder.position = position;
  builder.limit_seconds = options.limit_seconds.value_or(BuildLimitSeconds(bitcode.size()));
  builder.deadline = Now() + builder.limit_seconds;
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
  absl::StatusOr<File> result = absl::CancelledError();
  if (replied) {
    result = Artifact(builder.child.Reply());
  } else if (ready < 0 && builder.deadline <= options.deadline) {
    result =
        absl::DeadlineExceededError(absl::StrFormat("the limit is %.4g s", builder.limit_seconds));
  }
  // After any failure, LLVM's or LLD's state is not to be trusted.
  if (!result.ok() || result->size() > kLargeBytes) builder.child.Stop();
  return Built(std::exchange(builder.position, -1), std::move(result));
}

void Builders::Keep(const File& bitcode, const File& library) {
  if (prebuilt_ || bitcode.size() > kLargeBytes || FindKept(bitcode) != nullptr) return;
  absl::StatusOr<std::string> bytes = bitcode.Read();
  absl::StatusOr<std::string> built = library.Read();
  if (!bytes.ok() || !built.ok()) return;
  if (kept_.size() == kMostKept) kept_.pop_front();
  kept_.emplace_back(*std::move(bytes), *std::move(built));
}

const std::string* Builders::FindKept(const File& bitcode) const {
  if (bitcode.size() > kLargeBytes) return nullptr;
  const absl::StatusOr<std::string> bytes = bitcode.Read();
  if (!bytes.ok()) return nullptr;
  const auto kept = std::ranges::find(kept_, *bytes, &decltype(kept_)::value_type::first);
  return kept == kept_.end() ? nullptr : &kept->second;
}

}  // namespace hone::worker
