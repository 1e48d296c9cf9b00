#include "client/command_line/requests.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver_util.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/command_line/dims.h"
#include "client/command_line/text.h"
#include "client/model.h"

namespace hone::command_line {
namespace {

constexpr size_t kMaxTextBytes = 16 << 20;

absl::StatusOr<std::string> ReadText(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char buffer[1 << 16]; file.good() && text.size() <= kMaxTextBytes;) {
    text.append(buffer, file.read(buffer, sizeof(buffer)).gcount());
  }
  if (text.size() > kMaxTextBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is longer than the limit of ", kMaxTextBytes >> 20, " MiB"));
  }
  if (file.eof()) return text;
  const char* reason = std::strerror(errno);
  return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", reason));
}

template <typename File>
absl::StatusOr<File> Read(const std::string& path) {
  File file;
  HONE_ASSIGN_OR_RETURN(*file.mutable_text(), ReadText(path));
  file.set_file(Utf8(path));
  return file;
}

absl::Status ReadSubject(const std::string& path, v1::Workload& workload) {
  workload.set_file(Utf8(path));
  if (!absl::EndsWithIgnoreCase(path, ".onnx")) {
    HONE_ASSIGN_OR_RETURN(*workload.mutable_source(), ReadText(path));
  } else if (workload.kernel().empty()) {
    HONE_ASSIGN_OR_RETURN(*workload.mutable_model(), client::ReadModel(path));
  } else {
    return absl::InvalidArgumentError(
        absl::StrCat("--kernel chooses from a .hone file, and ", path, " is a model"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Workload> WorkloadOf(const Arguments& arguments) {
  v1::Workload workload;
  workload.set_device(Utf8(arguments.device));
  if (arguments.threads) workload.set_threads(*arguments.threads);
  workload.set_direct(arguments.direct);
  if (!arguments.cache.empty()) {
    workload.set_cache(arguments.cache == "cold" ? v1::CACHE_COLD : v1::CACHE_WARM);
  }
  workload.set_kernel(Utf8(arguments.kernel));
  HONE_ASSIGN_OR_RETURN(const Dims dims, ParseDims(arguments.dims));
  for (const auto& [name, size, max] : dims) {
    if (max > size) {
      v1::Range& range = (*workload.mutable_ranges())[Utf8(name)];
      range.set_min(static_cast<int32_t>(size));
      range.set_max(*max);
    } else {
      (*workload.mutable_dims())[Utf8(name)] = size;
    }
  }

  size_t bytes = 0;
  for (const std::string& path : arguments.records) {
    HONE_ASSIGN_OR_RETURN(v1::RecordFile file, Read<v1::RecordFile>(path));
    bytes += file.text().size();
    if (bytes > kMaxTextBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "--records takes ", kMaxTextBytes >> 20, " MiB in all; export the records with --best"));
    }
    *workload.add_records() = std::move(file);
  }
  if (arguments.file) HONE_RETURN_IF_ERROR(ReadSubject(*arguments.file, workload));
  return workload;
}

absl::StatusOr<v1::ScheduleFile> ReadSchedule(const std::string& path) {
  return Read<v1::ScheduleFile>(path);
}

absl::Status CheckNotTheDatabase(const Arguments& arguments, const std::string& path) {
  std::error_code absent;
  const auto data = DataDirectory(arguments);
  if (!data.ok() || !std::filesystem::equivalent(path, *data / "hone.db", absent))
    return absl::OkStatus();
  return absl::InvalidArgumentError(path + " is the data directory's own database");
}

absl::StatusOr<std::string> Beside(bool piped, absl::StatusOr<std::string> report) {
  if (!piped || !report.ok()) return report;
  std::fputs(report->c_str(), stderr);
  return "";
}

// A device such as /dev/null keeps nothing that a report could spoil.
bool IsStandardOutput(const std::string& path) {
  struct stat named{};
  struct stat standard{};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
         named.st_dev == standard.st_dev && named.st_ino == standard.st_ino &&
         !S_ISCHR(named.st_mode);
}

// By way of deterministic bytes, which puts each map's keys in order.
absl::StatusOr<std::string> Json(const google::protobuf::Message& message) {
  namespace protobuf = google::protobuf;
  std::string bytes;
  {
    protobuf::io::StringOutputStream sink(&bytes);
    protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&stream);
  }
  const std::unique_ptr<protobuf::util::TypeResolver> types(
      protobuf::util::NewTypeResolverForDescriptorPool("hone",
                                                       protobuf::DescriptorPool::generated_pool()));
  protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = protobuf::util::BinaryToJsonString(
      types.get(), "hone/" + message.GetTypeName(), bytes, &json, options);
  if (!status.ok()) return absl::InternalError(status.ToString());
  return json;
}

}  // namespace hone::command_line
