// What the user typed, and the small languages inside flags' values.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace hone::command_line {

enum class Command {
  kTune,
  kRun,
  kBench,
  kExport,
  kShow,
  kListRecords,
  kBestRecord,
  kShowRecord,
  kDiffRecords,
  kExportRecords,
  kImportRecords,
  kPruneRecords,
  kReport,
  kDevices,
  kStop,
  kListJobs,
  kWatchJob,
  kCancelJob,
  kCreateToken,
  kListTokens,
  kRevokeToken,
  kBackup,
  kServe,
  kWorker,
};

// One field for each flag; a command leaves those that it lacks alone.
struct Arguments {
  std::string program;  // As it was typed.
  Command command = Command::kStop;
  bool json = false;
  std::optional<std::string> data;
  std::optional<std::string> server;
  std::string token_file;

  std::optional<std::string> file;
  std::string kernel;
  std::vector<std::string> dims;
  std::string device;
  std::optional<int32_t> threads;
  bool direct = false;
  std::string cache;

  std::optional<std::string> schedule;
  std::vector<std::string> at;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::optional<std::string> budget;
  std::optional<int32_t> trials;
  uint64_t seed = 0;
  std::string name;
  std::string directory = ".";
  std::string target;
  bool require_tuned = false;
  bool profile = false;
  std::string form;
  std::optional<int32_t> limit;
  std::string id;
  bool detach = false;
  std::string role;
  std::string path;  // Of the one file that the command writes or imports.
  std::vector<std::string> records;
  std::string outcome;
  std::optional<std::string> newer_than;
  std::optional<std::string> older_than;
  std::string sort;
  int32_t page = 1;
  bool csv = false;
  std::string other_id;
  bool best = false;
  int32_t keep = 0;
  std::vector<std::string> passed_on;  // To hone-server or hone-worker.
};

// The values of `flag`, each NAME=PATH, as pairs. InvalidArgument names the flag.
absl::StatusOr<std::vector<std::pair<std::string, std::string>>> ParseBindings(
    const std::string& flag, absl::Span<const std::string> values);

// The absolute path that --data, HONE_DATA, XDG_DATA_HOME or HOME gives, in that order.
absl::StatusOr<std::filesystem::path> DataDirectory(const Arguments& arguments);

}  // namespace hone::command_line
