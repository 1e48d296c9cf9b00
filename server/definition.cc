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
#include "server/ranges.h"

namespace hone::server {
namespace {

// No source starts with either.
constexpr char kModelTag[] = "!model 1\n";
constexpr char kKernelTag[] = "!kernel 1\n";

std::string Tagged(const char* tag, const ir::Program& program) {
  return tag + absl::Base64Escape(ir::Serialize(program));
}

// A schedule spells the names out.
bool IsPlainName(const std::string& name) { return std::ranges::all_of(name, absl::ascii_isgraph); }

bool HasPlainNames(const ir::Stage& stage) {
  bool plain = IsPlainName(stage.name);
  for (int n = 0; n < stage.variable_count(); ++n) plain &= IsPlainName(stage.axis(n).name);
  return plain;
}

database::Workload Define(const Kernel& kernel, std::string source, std::string name) {
  database::Workload stored{kernel.hash, std::move(source), std::move(name)};
  for (const auto& [dimension, size] : kernel.dims) stored.dims[Label(dimension)] = size;
  for (const auto& [dimension, range] : kernel.ranges)
    stored.ranges[Label(dimension)] = {range.min, range.max};
  return stored;
}

absl::StatusOr<ir::Program> ReadProgram(const std::string& bytes) {
  absl::StatusOr<ir::Program> program = ir::Deserialize(bytes);
  if (!program.ok()) return absl::InvalidArgumentError(program.status().message());
  HONE_RETURN_IF_ERROR(ir::Validate(*program));
  if (std::ranges::all_of(program->stages, HasPlainNames) &&
      std::ranges::all_of(program->dimensions, IsPlainName, &ir::Dimension::name))
    return program;
  return absl::InvalidArgumentError("a name in the program is not a word");
}

}  // namespace

database::Workload DefineKernel(const Kernel& kernel, std::string source) {
  return {kernel.hash, std::move(source), kernel.program.name, kernel.dims,
          RangesAs<database::Range>(kernel.ranges)};
}

database::Workload DefineModel(const Kernel& model) {
  return Define(model, Tagged(kModelTag, ir::Anonymize(model.model->program)), model.program.name);
}

database::Workload DefinePart(const Kernel& part, const Kernel& whole) {
  return Define(part, Tagged(kKernelTag, part.program), PartName(part, whole));
}

bool IsPart(const database::Workload& stored) { return stored.source.starts_with(kKernelTag); }
bool IsModel(const database::Workload& stored) { return stored.source.starts_with(kModelTag); }

std::string PartName(const Kernel& part, const Kernel& whole) {
  return whole.is_model ? absl::StrCat(whole.program.name, ".", part.program.name)
                        : whole.program.name;
}

absl::StatusOr<Kernel> CompileStored(const database::Workload& stored) {
  const language::Ranges ranges = RangesAs<ir::Interval>(stored.ranges);
  absl::string_view text = stored.source;
  const bool is_model = absl::ConsumePrefix(&text, kModelTag);
  if (!is_model && !absl::ConsumePrefix(&text, kKernelTag)) {
    v1::Workload workload;
    workload.set_source(stored.source);
    workload.set_kernel(stored.kernel);
    workload.mutable_dims()->insert(stored.dims.begin(), stored.dims.end());
    return CompileKernel(workload, {}, {}, ranges);
  }
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes))
    return absl::InvalidArgumentError("the program is not in Base64");
  if (is_model) {
    return Kernel{.program = {.name = stored.kernel},
                  .dims = stored.dims,
                  .ranges = ranges,
                  .hash = ir::Sha256Hex(bytes),
                  .is_model = true};
  }
  HONE_ASSIGN_OR_RETURN(ir::Program program, ReadProgram(bytes));
  program.name = stored.kernel;
  for (std::string& message : program.checks) message = Printable(std::move(message));
  Kernel part = KernelOf(std::move(program));
  part.dims = stored.dims;
  return part;
}

}  // namespace hone::server
