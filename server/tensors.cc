#include "server/tensors.h"

#include <cmath>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/ir/canonical.h"
#include "core/ir/linear.h"
#include "core/ir/serialize.h"
#include "core/ir/work.h"
#include "core/reference/checker.h"
#include "core/reference/milestones.h"
#include "core/rules/space.h"
#include "core/status/macros.h"
#include "server/code.h"

namespace hone::server {
namespace {

// A header may promise more than there is memory for.
constexpr int64_t kMostReserved = int64_t{1} << 32;

bool NeedsPlain(const Subject& subject, const ir::Program& program) {
  return !subject.kernel.is_model && !reference::Checker::IsSmall(program);
}

absl::Status AddPlain(const Subject& subject, const ir::Program& program, BlobSet& blobs,
                      v1::Blob& blob) {
  HONE_ASSIGN_OR_RETURN(const schedule::Schedule plain,
                        rules::PlainSchedule(reference::ExposeMilestones(program), subject.target,
                                             subject.options.threads));
  HONE_ASSIGN_OR_RETURN(emit::Module module, Compile(subject, plain));
  blob = blobs.Add(std::move(module.bitcode));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckCarried(const Call& call, int64_t bytes) {
  if (bytes <= call.settings().most_tensor_bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the call's tensors have ", bytes,
                                                 " bytes, which is past this farm's limit of ",
                                                 call.settings().most_tensor_bytes));
}

absl::Status ReadInputs(const Call& call, const TensorHeaders& headers, Inputs& inputs) {
  if (!inputs.empty()) return absl::OkStatus();
  std::vector<int64_t> sizes;
  int64_t total = 0;
  for (const v1::TensorHeader& header : headers) {
    HONE_ASSIGN_OR_RETURN(const language::TensorType tensor, ToTensorType(header));
    int64_t& size = sizes.emplace_back(ir::Bytes(tensor.type));
    for (const int64_t extent : tensor.shape)
      size = ir::SaturatingProduct(size, std::max<int64_t>(extent, 0));
    total += std::min(size, INT64_MAX - total);
  }
  HONE_RETURN_IF_ERROR(CheckCarried(call, total));
  for (const auto& [header, size] : std::views::zip(headers, sizes)) {
    if (inputs.contains(header.name()))
      return absl::InvalidArgumentError(absl::StrCat("input ", header.name(), " is given twice"));
    std::string& bytes = inputs[header.name()];
    bytes.reserve(std::min(size, kMostReserved));
    while (bytes.size() < size) {
      const std::optional<std::string> piece = call.read();
      HONE_RETURN_IF_ERROR(call.wanted());
      if (!piece || piece->size() > size - bytes.size()) {
        return absl::InvalidArgumentError(absl::StrCat("input ", header.name(), " has ",
                                                       piece ? "more" : "fewer", " than its ", size,
                                                       " bytes"));
      }
      bytes += *piece;
    }
    if (header.type() == ir::Name(ir::Type::kBool)) {
      for (char& byte : bytes) byte = byte != 0 ? 1 : 0;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Subject> ResolveWithInputs(const Call& call, const v1::Workload& workload,
                                          const TensorHeaders& headers, Inputs& inputs) {
  if (workload.has_model()) HONE_RETURN_IF_ERROR(ReadInputs(call, headers, inputs));
  HONE_ASSIGN_OR_RETURN(Subject subject, Resolve(call, workload, headers, "", inputs));
  for (const auto& [name, bytes] : inputs) {
    if (FindParameter(subject.kernel.program, name) != nullptr) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(subject.kernel.Title(), " has no input '", Label(name), "'"));
  }
  return subject;
}

void RequireDirectUnlessFinite(const Inputs& inputs, Subject& subject) {
  for (const auto& [name, bytes] : inputs) {
    const ir::Type type = FindParameter(subject.kernel.program, name)->types[0];
    for (size_t n = 0; ir::IsFloat(type) && n < bytes.size() / ir::Bytes(type); ++n)
      subject.options.direct |= !std::isfinite(ir::ToReal(reference::Load(type, bytes.data(), n)));
  }
}

std::string TimingWith(const Subject& subject, const Inputs& inputs) {
  if (inputs.empty()) return "";
  const ir::Program& program = subject.kernel.program;
  std::string digests;
  for (const int id : program.parameters) {
    const auto input = inputs.find(program.stages[id].name);
    absl::StrAppend(&digests, input == inputs.end() ? "" : ir::Sha256Hex(input->second), ",");
  }
  return "inputs=" + ir::Sha256Hex(digests).substr(0, 16);
}

absl::StatusOr<v1::Context> MakeContext(const Call& call, const Subject& subject,
                                        const Cases& cases, uint64_t seed, Inputs inputs,
                                        BlobSet& blobs) {
  const ir::Program& program = subject.kernel.program;
  v1::Context context;
  context.set_id(call.dispatcher.NewId());
  context.set_seed(seed);
  context.set_threads(subject.options.threads);
  context.set_cold(subject.options.cold);
  context.set_cold_constants(subject.options.cold_constants);
  context.set_model(subject.kernel.is_model);
  context.set_may_be_nan(subject.kernel.is_pinned);
  for (auto& [name, bytes] : inputs)
    (*context.mutable_inputs())[name] = blobs.Add(std::move(bytes));
  if (cases.empty()) *context.mutable_program() = blobs.Add(ir::Serialize(program));
  bool shares_plain = cases.empty() && NeedsPlain(subject, program);
  for (const auto& [sizes, timed] : cases) {
    v1::Case& added = *context.add_cases();
    added.set_timed(timed);
    added.set_label(SizesText(program, sizes));
    const ir::Program bound = ir::Bind(program, sizes);
    *added.mutable_program() = blobs.Add(ir::Serialize(bound));
    if (!NeedsPlain(subject, bound)) continue;
    // One plain library serves every size at which it has the same outputs.
    if (reference::Milestones(bound) == reference::Milestones(program)) {
      shares_plain = true;
    } else {
      HONE_RETURN_IF_ERROR(AddPlain(subject, bound, blobs, *added.mutable_plain_bitcode()));
    }
  }
  if (shares_plain)
    HONE_RETURN_IF_ERROR(AddPlain(subject, program, blobs, *context.mutable_plain_bitcode()));
  return context;
}

}  // namespace hone::server
