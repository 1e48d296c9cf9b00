#include "client/command_line/report.h"

#include <algorithm>
#include <format>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/command_line/profile.h"
#include "client/command_line/text.h"
#include "core/runtime/header.h"

namespace hone::command_line {
namespace {

std::string SourceText(const std::string& source) {
  if (source == "record") return "the best record";
  if (source == "mixed") return "records for some kernels and defaults for the rest";
  return source == "schedule" ? "your schedule" : "the default schedule";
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

void AddFlag(std::vector<std::string>& words, const char* flag, const std::string& value) {
  if (!value.empty()) words.insert(words.end(), {flag, value});
}

// A command for the same server as the user's.
std::string CommandLike(const Arguments& arguments, std::vector<std::string> words) {
  words.insert(words.begin(), arguments.program);
  AddFlag(words, "--data", arguments.data.value_or(""));
  AddFlag(words, "--server", arguments.server.value_or(""));
  AddFlag(words, "--token-file", arguments.token_file);
  return ShellCommand(words);
}

std::string ExportAdvice(const Arguments& arguments, const std::string& kernel, const Dims& dims) {
  if (!arguments.file) return "";
  const std::string& file = *arguments.file;
  std::vector<std::string> words = {"export", file.starts_with('-') ? "./" + file : file};
  AddFlag(words, "--kernel", arguments.kernel);
  AddFlag(words, "--dim", Joined(dims));
  AddFlag(words, "--device", arguments.device);
  AddFlag(words, "--threads", arguments.threads ? absl::StrCat(*arguments.threads) : "");
  AddFlag(words, "--cache", arguments.cache);
  if (arguments.direct) words.emplace_back("--direct");
  AddFlag(words, "--name", LibraryName(kernel));
  AddFlag(words, "-o", "out");
  return " To export it as a C library:\n  " + CommandLike(arguments, std::move(words));
}

std::string Listed(const google::protobuf::RepeatedPtrField<std::string>& names, const char* none) {
  return names.empty() ? none : absl::StrJoin(names, ",");
}

std::string WorkersText(const v1::ListDevicesResponse& response) {
  std::vector<std::vector<std::string>> rows = {{"WORKER", "DEVICE", "STATE", "KEPT FROM", "NOTE"}};
  for (const v1::DeviceStatus& device : response.devices()) {
    for (const v1::WorkerStatus& worker : device.worker_list()) {
      rows.push_back({absl::StrCat(worker.name(), "/", worker.local_name()), device.name(),
                      worker.state(), Listed(worker.confinement(), "nothing"),
                      absl::StrCat(worker.run_only() ? "run-only " : "",
                                   worker.reason().substr(0, worker.reason().find('\n')))});
    }
  }
  return rows.size() == 1 ? "" : "\n" + Table(rows);
}

std::string ProfileText(const Profiles& kernels) {
  constexpr int kMostNodes = 3;
  if (kernels.empty()) return "";
  auto rows = ProfileRows(kernels, kMostNodes);
  for (std::string& heading : rows[0]) absl::AsciiStrToUpper(&heading);
  return "\n" + Table(rows);
}

// A model has too many schedules to list.
std::string BoxesText(const v1::TuneSummary& summary) {
  if (summary.ranges().empty()) return "";
  const bool lists = !summary.kernels().empty() && !AreOfAModel(summary.kernels());
  return absl::StrCat(
      "\nTimes are geometric means over sizes in the ranges.",
      lists ? " Each part has its own schedule:\n" + ProfileText(summary.kernels()) : "\n");
}

std::string TimeOf(const v1::Record& record) {
  return record.has_seconds() ? Time(record.seconds()) : "-";
}

}  // namespace

// A GPU has no thread count.
std::string ConditionsText(int threads, const std::string& cache) {
  std::vector<std::string> parts;
  if (threads > 0) parts.push_back(Count(threads, "thread"));
  if (cache == "cold") parts.emplace_back("a cold cache");
  return parts.empty() ? "" : " with " + absl::StrJoin(parts, " and ");
}

std::string Report(const v1::TuneSummary& summary, const Arguments& arguments, Dims dims) {
  // The user's order first, then those that the inputs gave.
  for (const auto& dim : Sorted(summary.dims(), summary.ranges())) {
    if (std::ranges::count(dims, dim.name, &Dim::name) == 0) dims.push_back(dim);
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
      "Tuned ", summary.kernel(), dims.empty() ? "" : absl::StrCat(" (", Joined(dims), ")"), " on ",
      summary.device(), ConditionsText(summary.threads(), summary.cache()), ".\n",
      Count(summary.trials(), "trial"), " in ", Time(summary.elapsed_seconds()), ": ",
      OutcomesText(summary), ".",
      summary.stopped_by() == "exhausted" ? " It stopped early: nothing was left to try." : "",
      "\n\n", Table(rows), BoxesText(summary), "\nThe best is record ", summary.record(), ".",
      ExportAdvice(arguments, summary.kernel(), dims), "\n");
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

std::string Report(const v1::BenchResponse& response, bool is_open) {
  const bool is_mean = is_open && response.at().empty();
  return absl::StrCat(
      Time(response.seconds()), " a call (",
      Rate(response.operations(), response.bytes(), response.seconds()), ")",
      response.at().empty() ? "" : " at " + Joined(Sorted(response.at(), {})), " with ",
      SourceText(response.source()), ", on ", response.device(),
      ConditionsText(response.threads(), response.cache()), ".\n",
      is_mean ? "That is a geometric mean over sizes in the ranges; --at times one.\n" : "",
      ProfileText(response.kernels()));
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
    rows.push_back({record.id(), record.kernel(), DimsText(record), record.device(),
                    ThreadsOf(record, "-"), record.cache(), record.outcome(), TimeOf(record)});
  }
  return Table(rows);
}

std::string Report(const v1::Record& record) {
  std::vector<std::vector<std::string>> rows = {
      {"record", record.id()},
      {"kernel", record.kernel()},
      {"dims", DimsText(record)},
      {"device", record.device()},
      {"threads", ThreadsOf(record, "")},
      {"cache", record.cache()},
      {"tuned with", record.direct() ? "--direct" : ""},
      {"outcome", record.outcome()},
      {"message", record.message()},
      {"time", TimeOf(record)},
      {"timed with", record.timing()},
      {"job", record.job()},
      {"worker", record.worker()},
      {"compiler", record.compiler_version()},
  };
  std::erase_if(rows, [](const std::vector<std::string>& row) { return row[1].empty(); });
  return absl::StrCat(Table(rows), "\n", record.schedule());
}

std::string Csv(const v1::ListRecordsResponse& response) {
  std::string text =
      CsvLine({"id", "kernel", "dims", "device", "threads", "cache", "direct", "timing", "outcome",
               "seconds", "job", "worker", "compiler_version", "message", "schedule"});
  for (const v1::Record& record : response.records()) {
    text +=
        CsvLine({record.id(), record.kernel(), DimsText(record), record.device(),
                 absl::StrCat(record.threads()), record.cache(), record.direct() ? "true" : "false",
                 record.timing(), record.outcome(),
                 record.has_seconds() ? std::format("{}", record.seconds()) : "", record.job(),
                 record.worker(), record.compiler_version(), record.message(), record.schedule()});
  }
  return text;
}

std::string Report(const v1::RecordDiff& diff) {
  const auto head = [](const char* sign, const v1::Record& record) -> std::vector<std::string> {
    return {sign,
            "record " + record.id(),
            record.kernel(),
            DimsText(record),
            record.device(),
            record.outcome(),
            TimeOf(record)};
  };
  std::string text = Table({head("---", diff.from()), head("+++", diff.to())});
  for (const std::string& line : diff.lines()) absl::StrAppend(&text, line, "\n");
  return text;
}

std::string Report(const v1::WrittenFile& written) {
  return absl::StrCat("Wrote ", written.file(), ", with ", Count(written.records(), "record"),
                      ".\n");
}

std::string Report(const v1::ImportRecordsResponse& response) {
  return absl::StrCat("Added ", Count(response.added(), "record"),
                      "; already here: ", response.present(), ".\n");
}

std::string Report(const v1::PruneRecordsResponse& response) {
  return absl::StrCat("Dropped ", Count(response.dropped(), "record"), ".\n");
}

std::string Report(const v1::ListDevicesResponse& response) {
  if (response.devices().empty()) return "No devices. `hone worker` offers one.\n";
  // A farm's server has none of its own.
  const bool here = std::ranges::any_of(response.devices(), &v1::DeviceStatus::local_names_size);
  std::vector<std::vector<std::string>> rows = {
      {"NAME", "HERE", "KIND", "WORKERS", "STATE", "QUEUE", "CORES", "INSTRUCTIONS", "MODEL"}};
  for (const v1::DeviceStatus& device : response.devices()) {
    rows.push_back({device.name(), Listed(device.local_names(), "-"), device.kind(),
                    absl::StrCat(device.workers()), device.state(), absl::StrCat(device.queue()),
                    absl::StrCat(device.cores()), device.instructions(), device.model()});
  }
  for (std::vector<std::string>& row : rows) {
    if (!here) row.erase(row.begin() + 1);
  }
  std::string text = Table(rows);
  for (const auto& [kind, reason] :
       std::map<std::string, std::string>(response.absences().begin(), response.absences().end())) {
    absl::StrAppend(&text, "No ", kind, " device: ", reason, "\n");
  }
  return text + WorkersText(response);
}

std::string Report(const v1::StopResponse& response) {
  return response.stopped() ? "The server has stopped.\n" : "No server was running.\n";
}

std::string Report(const v1::TuneAccepted& accepted, const Arguments& arguments) {
  return absl::StrCat("Job ", accepted.job(), " has started on ", accepted.device(),
                      ". To follow it:\n  ",
                      CommandLike(arguments, {"jobs", "watch", accepted.job()}), "\n");
}

std::string Report(const v1::ListJobsResponse& response) {
  if (response.jobs().empty()) return "No jobs. `hone tune` starts one.\n";
  std::vector<std::vector<std::string>> rows = {
      {"ID", "STATE", "USER", "KERNEL", "DIMS", "DEVICE", "TRIALS", "BEST", "STARTED"}};
  for (const v1::Job& job : response.jobs()) {
    rows.push_back({job.id(), job.state(), job.user(), job.kernel(), DimsText(job), job.device(),
                    absl::StrCat(job.trials()),
                    job.has_best_seconds() ? Time(job.best_seconds()) : "-", job.started()});
  }
  return Table(rows);
}

std::string Report(const v1::Job& job) {
  return absl::StrCat("Job ", job.id(), " has ended (", job.state(),
                      "). Records kept: ", Count(job.trials(), "trial"), ".\n");
}

std::string Report(const v1::Token& token) {
  if (token.has_token()) return token.token() + "\n";
  return absl::StrCat("Token ", token.id(), " (", token.name(), ") is revoked.\n");
}

std::string Report(const v1::ListTokensResponse& response) {
  if (response.tokens().empty()) return "No tokens. `hone token create` makes one.\n";
  std::vector<std::vector<std::string>> rows = {{"ID", "ROLE", "NAME", "CREATED", "STATE"}};
  for (const v1::Token& token : response.tokens()) {
    rows.push_back({token.id(), token.role(), token.name(), token.created(),
                    token.revoked() ? "revoked" : "valid"});
  }
  return Table(rows);
}

std::string Report(const v1::BackupSummary& summary) {
  return absl::StrFormat("Wrote %s: %.1f MB.\n", summary.file(), summary.bytes() / 1e6);
}

}  // namespace hone::command_line
