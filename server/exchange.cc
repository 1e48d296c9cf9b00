#include "server/exchange.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "core/emit/llvm.h"
#include "server/definition.h"
#include "server/design_schedule.h"
#include "server/sought.h"
#include "server/vetting.h"
#include "worker/process/file.h"

namespace hone::server {
namespace {

constexpr int64_t kPiece = 512 << 10;

// Any other record's steps are checked if they are ever used, as all are.
absl::StatusOr<database::Imported> Import(const Call& call, database::Database& database,
                                          const std::string& file,
                                          database::Database::ReadPiece read) {
  Kernel kernel;  // The last that was needed.
  const auto compile = [&](const database::Workload& workload) -> absl::Status {
    HONE_RETURN_IF_ERROR(call.wanted());
    HONE_ASSIGN_OR_RETURN(kernel, CompileStored(workload));
    if (kernel.hash == workload.hash) return absl::OkStatus();
    return absl::InvalidArgumentError("`hash` is not that of this source, kernel and dims");
  };
  const auto check_steps = [&](const database::Workload& workload,
                               const database::Record& record) -> absl::Status {
    // An earlier compiler may have allowed more.
    if (record.compiler_version != emit::kCompilerVersion) return absl::OkStatus();
    if (kernel.hash != workload.hash) HONE_RETURN_IF_ERROR(compile(workload));
    absl::Status status = NameSteps(kernel, record.steps).status();
    if (status.ok()) return status;
    return absl::InvalidArgumentError(
        absl::StrCat("this winner's steps are refused: ", status.message()));
  };
  return database.Import(file, read, {CheckDevice, compile, check_steps});
}

}  // namespace

absl::StatusOr<int64_t> ExportRecords(const Call& call, const v1::ExportRecordsRequest& request,
                                      absl::FunctionRef<absl::Status(std::string_view)> send) {
  HONE_ASSIGN_OR_RETURN(const Sought sought, Seek(call, request.workload(), request.filter()));
  std::string piece;
  HONE_ASSIGN_OR_RETURN(
      const int64_t records,
      call.database.Export(sought.scope, request.best(), [&](std::string_view line) {
        piece.append(line).push_back('\n');
        return piece.size() < kPiece ? absl::OkStatus() : send(std::exchange(piece, {}));
      }));
  HONE_RETURN_IF_ERROR(send(piece));
  return records;
}

absl::StatusOr<v1::ImportRecordsResponse> ImportRecords(
    const Call& call, absl::FunctionRef<bool(v1::ImportRecordsRequest&)> read) {
  // It all goes to the data directory's disk first, so that a slow client holds up nobody.
  char name[] = "import.XXXXXX";
  const worker::File copy(mkostemp(name, O_CLOEXEC));
  if (copy.descriptor() < 0) return worker::SystemError("keeping the import");
  unlink(name);
  std::string file;
  for (v1::ImportRecordsRequest part; !part.end();) {
    HONE_RETURN_IF_ERROR(call.wanted());
    if (!read(part)) return absl::InvalidArgumentError("the import has no message with `end`");
    if (file.empty()) file = part.file();
    HONE_RETURN_IF_ERROR(copy.Append(part.data()));
  }

  int64_t at = 0;
  const auto next = [&]() -> absl::StatusOr<std::string> {
    HONE_RETURN_IF_ERROR(call.wanted());
    std::string piece(std::min(kPiece, copy.size() - at), '\0');
    HONE_RETURN_IF_ERROR(copy.ReadInto(piece.data(), at, std::ssize(piece)));
    at += std::ssize(piece);
    return piece;
  };
  HONE_ASSIGN_OR_RETURN(const database::Imported counts, Import(call, call.database, file, next));
  v1::ImportRecordsResponse response;
  response.set_added(static_cast<int32_t>(counts.added));
  response.set_present(static_cast<int32_t>(counts.present));
  return response;
}

absl::StatusOr<v1::PruneRecordsResponse> PruneRecords(const Call& call,
                                                      const v1::PruneRecordsRequest& request) {
  if (!request.has_keep() || request.keep() < 0) {
    return absl::InvalidArgumentError("--keep must be given, and be at least 0");
  }
  HONE_ASSIGN_OR_RETURN(const Sought sought, Seek(call, request.workload(), request.filter()));
  HONE_ASSIGN_OR_RETURN(const int64_t dropped, call.database.Prune(sought.scope, request.keep()));
  v1::PruneRecordsResponse response;
  response.set_dropped(static_cast<int32_t>(dropped));
  return response;
}

absl::StatusOr<Shelf> Shelve(const Call& call, const v1::RecordFile& file) {
  Shelf shelf{file.file()};
  HONE_ASSIGN_OR_RETURN(shelf.database, database::Database::Open(":memory:"));
  std::string rest = file.text();
  HONE_RETURN_IF_ERROR(
      Import(call, *shelf.database, shelf.file, [&] { return std::exchange(rest, {}); }).status());
  return shelf;
}

}  // namespace hone::server
