#include "server/tensors.h"

#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/ir/canonical.h"
#include "core/ir/serialize.h"
#include "core/ir/work.h"
#include "core/reference/checker.h"
#include "core/reference/milestones.h"
#include "core/rules/space.h"
#include "core/status/macros.h"
#include "server/code.h"

namespace hone::server {

const ir::Stage* FindParameter(const ir::Program& program, const std::string& name) {
  for (const int id : program.parameters) {
    if (program.stages[id].name == name) return &program.stages[id];
  }
  return nullptr;
}

absl::Status CheckCarried(const Call& call, int64_t bytes) {
  if (bytes <= call.settings().most_tensor_bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the call's tensors have ", bytes,
                                                 " bytes, which is past this farm's limit of ",
                                                 call.settings().most_tensor_bytes));
}

absl::StatusOr<Inputs> ReadInputs(const Call& call, const Subject& subject,
                                  const TensorHeaders& headers) {
  int64_t total = 0;
  for (const v1::TensorHeader& header : headers) {
    total += ir::ByteCount(*FindParameter(subject.kernel.program, header.name()));
  }
  HONE_RETURN_IF_ERROR(CheckCarried(call, total));
  Inputs inputs;
  for (const v1::TensorHeader& header : headers) {
    const ir::Stage& stage = *FindParameter(subject.kernel.program, header.name());
    const size_t size = ir::ByteCount(stage);
    std::string& bytes = inputs[header.name()];
    bytes.reserve(size);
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
    if (stage.types[0] == ir::Type::kBool) {
      for (char& byte : bytes) byte = byte != 0 ? 1 : 0;
    }
  }
  return inputs;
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

absl::StatusOr<v1::Context> MakeContext(const Call& call, const Subject& subject, uint64_t seed,
                                        Inputs inputs, BlobSet& blobs) {
  const ir::Program& program = subject.kernel.program;
  v1::Context context;
  context.set_id(call.dispatcher.NewId());
  context.set_seed(seed);
  context.set_threads(subject.options.threads);
  context.set_cold(subject.options.cold);
  *context.mutable_program() = blobs.Add(ir::Serialize(program));
  for (auto& [name, bytes] : inputs)
    (*context.mutable_inputs())[name] = blobs.Add(std::move(bytes));
  if (!reference::Checker::IsSmall(program)) {
    HONE_ASSIGN_OR_RETURN(const schedule::Schedule plain,
                          rules::PlainSchedule(reference::ExposeMilestones(program), subject.target,
                                               subject.options.threads));
    HONE_ASSIGN_OR_RETURN(emit::Module module, Compile(subject, plain));
    *context.mutable_plain_bitcode() = blobs.Add(std::move(module.bitcode));
  }
  return context;
}

}  // namespace hone::server
