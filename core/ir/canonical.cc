#include "core/ir/canonical.h"

#include <openssl/sha.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/ir/serialize.h"

namespace hone::ir {

Program Anonymize(Program program) {
  program.name.clear();
  for (std::string& message : program.checks) message.clear();
  for (int id = 0; id < program.dimensions.size(); ++id)
    program.dimensions[id].name = absl::StrCat("n", id);
  for (int id = 0; id < program.stages.size(); ++id) {
    Stage& stage = program.stages[id];
    stage.name = absl::StrCat("t", id);
    int variable = 0;
    for (Axis& axis : stage.axes) axis.name = absl::StrCat("a", variable++);
    if (!stage.reduction) continue;
    for (Axis& axis : stage.reduction->axes) axis.name = absl::StrCat("a", variable++);
  }
  return program;
}

std::string CanonicalHash(const Program& program) {
  return Sha256Hex(Serialize(Anonymize(program)));
}

std::string Sha256Hex(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest);
}

}  // namespace hone::ir
