// hone-builder: the worker's child that holds LLVM. It serves the requests of protocol.h.
#include "core/status/macros.h"
#include "worker/builder/build.h"
#include "worker/builder/protocol.h"
#include "worker/process/child.h"

namespace hone::worker {
namespace {

absl::StatusOr<Message> Answer(Message& request) {
  HONE_ASSIGN_OR_RETURN(const std::string bitcode, request.file.Read());
  HONE_ASSIGN_OR_RETURN(const std::string built, request.As<BuildForm>() == BuildForm::kLibrary
                                                     ? BuildLibrary(bitcode, request.text)
                                                     : BuildAssembly(bitcode));
  HONE_ASSIGN_OR_RETURN(File file, File::InMemory(built));
  return Message{.file = std::move(file)};
}

}  // namespace
}  // namespace hone::worker

int main() { hone::worker::ServeRequests(hone::worker::Answer); }
