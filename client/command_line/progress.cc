#include "client/command_line/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/command_line/text.h"

namespace hone::command_line {
namespace {

constexpr std::chrono::seconds kPlainInterval(2);
constexpr int kBarWidth = 16;
constexpr const char* kEraseLine = "\r\x1b[K";

std::string ProgressText(const v1::TuneProgress& progress) {
  if (progress.phase() == "preparing") return "preparing the expected outputs";
  std::string text =
      absl::StrCat(progress.phase(), progress.phase() == "waiting" ? " for a worker" : "", ": ",
                   Count(progress.trials(), "trial"));
  if (progress.has_best_seconds()) {
    absl::StrAppend(&text, ", best ", Time(progress.best_seconds()), " (",
                    Rate(progress.operations(), progress.bytes(), progress.best_seconds()), ")");
  }
  if (progress.has_remaining_seconds()) {
    absl::StrAppendFormat(&text, ", %.1f s left", progress.remaining_seconds());
  }
  return text;
}

std::string Bar(const v1::TuneProgress& progress) {
  const double total = progress.elapsed_seconds() + progress.remaining_seconds();
  if (!progress.has_remaining_seconds() || total <= 0) return "";
  const int filled = std::clamp<int>(kBarWidth * progress.elapsed_seconds() / total, 0, kBarWidth);
  return absl::StrCat("[", std::string(filled, '='), std::string(kBarWidth - filled, ' '), "] ");
}

bool CanRedraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || terminal != std::string_view("dumb"));
}

}  // namespace

void ShowRetry(const absl::Status& reason) {
  absl::FPrintF(stderr, "%shone: %s; trying again\n", CanRedraw() ? kEraseLine : "",
                reason.message());
}

ProgressLine::ProgressLine() : live_(CanRedraw()) {}

ProgressLine::~ProgressLine() {
  if (live_) std::fputs(kEraseLine, stderr);
}

void ProgressLine::Show(const v1::TuneProgress& progress) {
  if (live_) {
    // With wrapping off, so that a narrow terminal still shows one line.
    absl::FPrintF(stderr, "%s\x1b[?7l%s%s\x1b[?7h", kEraseLine, Bar(progress),
                  ProgressText(progress));
    return;
  }
  const auto now = std::chrono::steady_clock::now();
  if (progress.phase() == phase_ && now < shown_ + kPlainInterval) return;
  phase_ = progress.phase();
  shown_ = now;
  absl::FPrintF(stderr, "%s\n", ProgressText(progress));
}

}  // namespace hone::command_line
