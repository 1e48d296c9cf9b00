#include "server/subject.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/ir/canonical.h"
#include "core/ir/work.h"
#include "core/status/macros.h"

namespace hone::server {
namespace {

constexpr int kMostThreads = 1024;
constexpr double kAddressSpace = 0x1p47;

target::Target ToTarget(const v1::Target& target) {
  return {.isa = static_cast<target::Isa>(target.isa() - v1::ISA_AVX2),
          .name = target.name(),
          .triple = target.triple(),
          .cpu = target.cpu(),
          .tune = target.tune(),
          .vector_bytes = target.vector_bytes(),
          .vector_registers = target.vector_registers(),
          .l1_bytes = target.l1_bytes(),
          .l2_bytes = target.l2_bytes(),
          .l3_bytes = target.l3_bytes(),
          .cores = target.cores(),
          .features = target.features()};
}

absl::StatusOr<language::TensorType> ToTensorType(const v1::TensorHeader& header) {
  const auto info = std::ranges::find(ir::kTypes, header.type(), &ir::TypeInfo::name);
  if (info == ir::kTypes.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("input ", header.name(), " has the unknown type '", header.type(), "'"));
  }
  return language::TensorType{static_cast<ir::Type>(info - ir::kTypes.begin()),
                              {header.shape().begin(), header.shape().end()}};
}

std::string JoinNames(const std::vector<v1::Device>& devices) {
  if (devices.empty()) return "none";
  return absl::StrJoin(devices, ", ",
                       [](std::string* out, const v1::Device& device) { *out += device.name(); });
}

}  // namespace

database::Key Subject::Key(std::string timing) const {
  return {kernel.hash,       fingerprint(), options.threads,
          std::move(timing), options.cold,  options.direct};
}

absl::StatusOr<Kernel> CompileKernel(const v1::Workload& workload, const TensorHeaders& inputs) {
  language::Options options{.kernel = workload.kernel()};
  if (!workload.file().empty()) options.file_name = workload.file();
  for (const auto& [name, value] : workload.dims()) options.dimensions[name] = value;
  for (const v1::TensorHeader& header : inputs) {
    HONE_ASSIGN_OR_RETURN(language::TensorType type, ToTensorType(header));
    if (!options.inputs.emplace(header.name(), std::move(type)).second) {
      return absl::InvalidArgumentError(absl::StrCat("input ", header.name(), " is given twice"));
    }
  }
  HONE_ASSIGN_OR_RETURN(language::Kernel compiled, language::Compile(workload.source(), options));
  Kernel kernel{.program = std::move(compiled.program), .dims = std::move(compiled.dimensions)};
  kernel.anonymous = ir::Anonymize(kernel.program);
  kernel.hash = ir::CanonicalHash(kernel.program);
  return kernel;
}

absl::StatusOr<v1::Device> FindDevice(const Call& call, const std::string& name) {
  // Whatever the name, the list is whole only once the local worker has had its say.
  absl::StatusOr<v1::Device> local = call.dispatcher.LocalDevice(call.wanted);
  if (name.empty() || name == "cpu") return local;
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, call.database.Devices());
  for (const v1::Device& device : devices) {
    if (device.name() == name) return device;
  }
  return absl::NotFoundError(
      absl::StrCat("there is no device '", name, "'; the devices are: ", JoinNames(devices),
                   local.ok() ? absl::StrCat(" ('cpu' stands for ", local->name(), ")") : ""));
}

absl::StatusOr<Subject> Resolve(const Call& call, const v1::Workload& workload,
                                const TensorHeaders& inputs, const std::string& target) {
  Subject subject;
  if (workload.has_threads()) HONE_RETURN_IF_ERROR(CheckThreads(workload.threads()));
  HONE_ASSIGN_OR_RETURN(subject.kernel, CompileKernel(workload, inputs));
  HONE_RETURN_IF_ERROR(call.wanted());
  if (target.empty()) {
    HONE_ASSIGN_OR_RETURN(subject.device, FindDevice(call, workload.device()));
    subject.target = ToTarget(subject.device->target());
  } else if (workload.device().empty()) {
    HONE_ASSIGN_OR_RETURN(subject.target, target::Named(target));
  } else {
    return absl::InvalidArgumentError("give --device or --target, not both");
  }
  subject.options = {.threads = workload.has_threads() ? workload.threads() : subject.target.cores,
                     .direct = workload.direct(),
                     .cold = workload.cache() == v1::CACHE_COLD};
  HONE_RETURN_IF_ERROR(CheckMemory(subject, ir::ParameterBytes(subject.kernel.program)));
  return subject;
}

absl::Status CheckAttached(const Call& call, const Subject& subject) {
  if (call.dispatcher.CountWorkers(subject.fingerprint()) > 0) return absl::OkStatus();
  // The local worker may be starting again.
  HONE_ASSIGN_OR_RETURN(const v1::Device local, call.dispatcher.LocalDevice(call.wanted));
  if (local.fingerprint() == subject.fingerprint()) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Device> devices, call.database.Devices());
  std::erase_if(devices, [&](const v1::Device& device) {
    return call.dispatcher.CountWorkers(device.fingerprint()) == 0;
  });
  return absl::FailedPreconditionError(
      absl::StrCat("the device '", subject.device->name(),
                   "' has no worker; those that do are: ", JoinNames(devices)));
}

absl::Status CheckMemory(const Subject& subject, double bytes) {
  const double limit = subject.device ? subject.device->memory_bytes() : kAddressSpace;
  if (bytes <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "kernel %s does not fit in memory at these dimensions: it needs %.1f GB, and %s has %.1f GB",
      subject.kernel.program.name, bytes / 1e9,
      subject.device ? subject.device->name() : "the address space", limit / 1e9));
}

absl::Status CheckThreads(int threads) {
  if (threads >= 1 && threads <= kMostThreads) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("--threads must be from 1 to ", kMostThreads, ", not ", threads));
}

const char* CacheName(bool cold) { return cold ? "cold" : "warm"; }

}  // namespace hone::server
