#include "client/command_line/report.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/command_line/text.h"
#include "core/runtime/header.h"

namespace hone::command_line {
namespace {

constexpr std::chrono::seconds kPlainInterval(2);
constexpr int kBarWidth = 16;
constexpr const char* kEraseLine = "\r\x1b[K";

Dims Sorted(const google::protobuf::Map<std::string, double>& dims) {
  Dims sorted;
  for (const auto& [name, size] : dims) sorted.emplace_back(name, std::llround(size));
  std::ranges::sort(sorted);
  return sorted;
}

std::string DimsText(const Dims& dims) {
  return absl::StrJoin(dims, ",", absl::PairFormatter("="));
}

std::string SourceText(const std::string& source) {
  if (source == "record") return "the best record";
  return source == "schedule" ? "your schedule" : "the default schedule";
}

// A GPU has no thread count.
std::string ConditionsText(int threads, const std::string& cache) {
  std::vector<std::string> parts;
  if (threads > 0) parts.push_back(Count(threads, "thread"));
  if (cache == "cold") parts.emplace_back("a cold cache");
  return parts.empty() ? "" : " with " + absl::StrJoin(parts, " and ");
}

std::string ThreadsOf(const v1::Record& record, const char* on_a_gpu) {
  return record.threads() > 0 ? absl::StrCat(record.threads()) : on_a_gpu;
}

std::string OutcomesText(const v1::TuneSummary& summary) {
  std::vector<std::string> parts;
  for (const auto& [outcome, count] :
       std::map<std::string, int32_t>(summary.outcomes().begin(), summary.outcomes().end())) {
    if (count > 0) parts.push_back(absl::StrCat(count, " ", outcome));
  }
  return absl::StrJoin(parts, ", ");
}

// One that export accepts.
std::string LibraryName(const std::string& kernel) {
  for (const std::string& name : {kernel, kernel + "_kernel"}) {
    if (runtime::CheckLibraryName(name).ok()) return name;
  }
  return "kernel";
}

std::string ExportCommand(const Arguments& arguments, const std::string& kernel, const Dims& dims) {
  const std::string& file = *arguments.file;
  std::vector<std::string> words = {arguments.program, "export",
                                    file.starts_with('-') ? "./" + file : file};
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {flag, value});
  };
  add("--kernel", arguments.kernel);
  add("--dim", DimsText(dims));
  add("--device", arguments.device);
  add("--threads", arguments.threads ? absl::StrCat(*arguments.threads) : "");
  add("--cache", arguments.cache);
  if (arguments.direct) words.emplace_back("--direct");
  add("--data", arguments.data.value_or(""));
  add("--name", LibraryName(kernel));
  add("-o", "out");
  return ShellCommand(words);
}

std::string TimeOf(const v1::Record& record) {
  return record.has_seconds() ? Time(record.seconds()) : "-";
}

std::string ProgressText(const v1::TuneProgress& progress) {
  if (progress.phase() == "preparing") return "preparing the expected outputs";
  std::string text = absl::StrCat(progress.phase(), ": ", Count(progress.trials(), "trial"));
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

std::string Report(const v1::TuneSummary& summary, const Arguments& arguments, Dims dims) {
  // The user's order first, then those that the inputs gave.
  for (const auto& dim : Sorted(summary.dims())) {
    if (std::ranges::count(dims, dim.first, &Dims::value_type::first) == 0) dims.push_back(dim);
  }
  const auto row = [&](const char* label, double seconds) -> std::vector<std::string> {
    return {"", label, Time(seconds), Rate(summary.operations(), summary.bytes(), seconds)};
  };
  std::vector<std::vector<std::string>> rows = {{"", "default", "failed"},
                                                row("best", summary.best_seconds())};
  if (summary.has_default_seconds()) {
    rows[0] = row("default", summary.default_seconds());
    rows[1].push_back(absl::StrFormat("%.2f× the default's speed",
                                      summary.default_seconds() / summary.best_seconds()));
  }
  return absl::StrCat(
      "Tuned ", summary.kernel(), dims.empty() ? "" : absl::StrCat(" (", DimsText(dims), ")"),
      " on ", summary.device(), ConditionsText(summary.threads(), summary.cache()), ".\n",
      Count(summary.trials(), "trial"), " in ", Time(summary.elapsed_seconds()), ": ",
      OutcomesText(summary), ".",
      summary.stopped_by() == "exhausted" ? " It stopped early: nothing was left to try." : "",
      "\n\n", Table(rows), "\nThe best is record ", summary.record(),
      ". To export it as a C library:\n  ", ExportCommand(arguments, summary.kernel(), dims), "\n");
}

std::string Report(const v1::RunSummary& summary, const Arguments& arguments) {
  std::string text =
      absl::StrCat("Ran ", SourceText(summary.source()), " on ", summary.device(), ".\n");
  if (summary.outputs().empty()) return text + "Nothing was saved: give --output NAME=FILE.npy.\n";
  for (int i = 0; i < summary.outputs_size(); ++i) {
    const v1::TensorHeader& output = summary.outputs(i);
    absl::StrAppend(&text, "Wrote ", output.name(), ": ", output.type(), "[",
                    absl::StrJoin(output.shape(), ", "), "] to ",
                    arguments.outputs[i].substr(output.name().size() + 1), "\n");
  }
  return text;
}

std::string Report(const v1::BenchResponse& response) {
  return absl::StrCat(Time(response.seconds()), " a call (",
                      Rate(response.operations(), response.bytes(), response.seconds()), ") with ",
                      SourceText(response.source()), ", on ", response.device(),
                      ConditionsText(response.threads(), response.cache()), ".\n");
}

std::string Report(const v1::ExportSummary& summary) {
  return absl::StrCat("Wrote ", summary.library(), " and ", summary.header(), " from ",
                      SourceText(summary.source()), ".\n",
                      summary.checked() ? "This very code was checked on the device."
                                        : "It was not checked: " + summary.unchecked_reason(),
                      "\n");
}

std::string Report(const v1::ShowResponse& response) { return response.text(); }

std::string Report(const v1::ListRecordsResponse& response) {
  if (response.records().empty()) return "No records. `hone tune` makes them.\n";
  std::vector<std::vector<std::string>> rows = {
      {"ID", "KERNEL", "DIMS", "DEVICE", "THREADS", "CACHE", "OUTCOME", "TIME"}};
  for (const v1::Record& record : response.records()) {
    rows.push_back({record.id(), record.kernel(), DimsText(Sorted(record.dims())), record.device(),
                    ThreadsOf(record, "-"), record.cache(), record.outcome(), TimeOf(record)});
  }
  return Table(rows);
}

std::string Report(const v1::Record& record) {
  std::vector<std::vector<std::string>> rows = {
      {"record", record.id()},
      {"kernel", record.kernel()},
      {"dims", DimsText(Sorted(record.dims()))},
      {"device", record.device()},
      {"threads", ThreadsOf(record, "")},
      {"cache", record.cache()},
      {"tuned with", record.direct() ? "--direct" : ""},
      {"outcome", record.outcome()},
      {"message", record.message()},
      {"time", TimeOf(record)},
      {"timed with", record.timing()},
      {"job", record.job()},
      {"compiler", record.compiler_version()},
  };
  std::erase_if(rows, [](const std::vector<std::string>& row) { return row[1].empty(); });
  return absl::StrCat(Table(rows), "\n", record.schedule());
}

std::string Report(const v1::ListDevicesResponse& response) {
  std::vector<std::vector<std::string>> rows = {
      {"NAME", "HERE", "KIND", "WORKERS", "CORES", "INSTRUCTIONS", "MODEL"}};
  for (const v1::DeviceStatus& device : response.devices()) {
    rows.push_back({device.name(),
                    device.local_names().empty() ? "-" : absl::StrJoin(device.local_names(), ","),
                    device.kind(), absl::StrCat(device.workers()), absl::StrCat(device.cores()),
                    device.instructions(), device.model()});
  }
  std::string text = Table(rows);
  for (const auto& [kind, reason] :
       std::map<std::string, std::string>(response.absences().begin(), response.absences().end())) {
    absl::StrAppend(&text, "No ", kind, " device: ", reason, "\n");
  }
  return text;
}

std::string Report(const v1::StopResponse& response) {
  return response.stopped() ? "The server has stopped.\n" : "No server was running.\n";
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
