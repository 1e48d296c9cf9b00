#include "server/definition.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/ir/canonical.h"
#include "core/ir/serialize.h"
#include "core/ir/validate.h"
#include "core/status/macros.h"
#include "log/printable.h"

namespace hone::server {
namespace {

// No source starts with either.
constexpr char kModelTag[] = "!model 1\n";
constexpr char kKernelTag[] = "!kernel 1\n";

std::string Tagged(const char* tag, const ir::Program& program) {
  return tag + absl::Base64Escape(ir::Serialize(program));
}

// A schedule spells the names out.
bool HasPlainNames(const ir::Stage& stage) {
  bool plain = std::ranges::all_of(stage.name, absl::ascii_isgraph);
  for (int n = 0; n < stage.variable_count(); ++n)
    plain &= std::ranges::all_of(stage.axis(n).name, absl::ascii_isgraph);
  return plain;
}

absl::StatusOr<ir::Program> ReadProgram(const std::string& bytes) {
  absl::StatusOr<ir::Program> program = ir::Deserialize(bytes);
  if (!program.ok()) return absl::InvalidArgumentError(program.status().message());
  HONE_RETURN_IF_ERROR(ir::Validate(*program));
  if (std::ranges::all_of(program->stages, HasPlainNames)) return program;
  return absl::InvalidArgumentError("a name in the program is not a word");
}

}  // namespace

database::Workload DefineModel(const Kernel& model) {
  database::Workload stored{model.hash, Tagged(kModelTag, ir::Anonymize(model.model->program)),
                            model.program.name};
  for (const auto& [name, size] : model.dims) stored.dims[Label(name)] = size;
  return stored;
}

database::Workload DefinePart(const Kernel& kernel, const std::string& model) {
  return {kernel.hash, Tagged(kKernelTag, kernel.program),
          absl::StrCat(model, ".", kernel.program.name)};
}

absl::StatusOr<Kernel> CompileStored(const database::Workload& stored) {
  absl::string_view text = stored.source;
  const bool is_model = absl::ConsumePrefix(&text, kModelTag);
  if (!is_model && !absl::ConsumePrefix(&text, kKernelTag)) {
    v1::Workload workload;
    workload.set_source(stored.source);
    workload.set_kernel(stored.kernel);
    workload.mutable_dims()->insert(stored.dims.begin(), stored.dims.end());
    return CompileKernel(workload);
  }
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes))
    return absl::InvalidArgumentError("the program is not in Base64");
  if (is_model) {
    return Kernel{.program = {.name = stored.kernel},
                  .dims = stored.dims,
                  .hash = ir::Sha256Hex(bytes),
                  .is_model = true};
  }
  HONE_ASSIGN_OR_RETURN(ir::Program program, ReadProgram(bytes));
  program.name = stored.kernel;
  for (std::string& message : program.checks) message = Printable(std::move(message));
  return KernelOf(std::move(program));
}

}  // namespace hone::server
