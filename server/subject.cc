#include "server/subject.h"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/ir/canonical.h"
#include "core/ir/work.h"
#include "core/onnx/import.h"
#include "core/status/macros.h"
#include "server/devices.h"
#include "server/exchange.h"
#include "server/ranges.h"

namespace hone::server {
namespace {

constexpr int kMostThreads = 1024;
constexpr double kAddressSpace = 0x1p47;
constexpr size_t kLongestModelName = 160;
constexpr char kColdConstants[] = "constants=cold";

absl::StatusOr<NamedDevice> FindDevice(const Call& call, const std::string& name,
                                       const std::vector<Shelf>& shelves) {
  for (const Shelf& shelf : shelves) {
    HONE_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, shelf.database->Devices());
    const auto shelved = std::ranges::find(devices, name, &v1::Device::name);
    if (shelved == devices.end()) continue;
    // Only this machine's own name for it says that its worker is about to be there.
    absl::StatusOr<NamedDevice> own = server::FindDevice(call, name);
    return own.ok() && own->device.fingerprint() == shelved->fingerprint() ? *own
                                                                           : NamedDevice{*shelved};
  }
  return server::FindDevice(call, name);
}

language::Ranges OpenRanges(const ir::Program& program) {
  language::Ranges ranges;
  for (const auto& [name, range] : program.dimensions) {
    if (range.min < range.max) ranges[name] = range;
  }
  return ranges;
}

absl::StatusOr<Kernel> ImportModel(const v1::Workload& workload, const language::Options& given,
                                   const Inputs& values) {
  if (!workload.source().empty() || !workload.kernel().empty())
    return absl::InvalidArgumentError("a model takes no source and no --kernel");
  onnx::Options options{.dimensions = given.dimensions, .ranges = given.ranges};
  if (!workload.file().empty()) options.file_name = workload.file();
  for (const auto& [name, tensor] : given.inputs) {
    onnx::Input& input = options.inputs[name] = {tensor.type, tensor.shape};
    if (values.contains(name)) input.bytes = values.at(name);
  }
  for (const auto& [location, bytes] : workload.model().files()) options.files[location] = bytes;
  HONE_ASSIGN_OR_RETURN(onnx::Imported imported, onnx::Import(workload.model().onnx(), options));
  ir::Program& program = imported.model.program;
  program.name = Label(std::filesystem::path(workload.file()).stem());
  if (program.name.empty()) program.name = "model";
  Kernel kernel{.program = program,
                .dims = std::move(imported.dimensions),
                .ranges = OpenRanges(program),
                .sizes = std::move(imported.sizes),
                .hash = ir::CanonicalHash(program),
                .is_model = true};
  std::erase_if(kernel.program.parameters,
                [&](int id) { return program.stages[id].role == ir::Role::kConstantInput; });
  kernel.model = std::make_shared<const ir::Model>(std::move(imported.model));
  return kernel;
}

}  // namespace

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
          .features = target.features(),
          .gpu = {.capability = target.gpu().capability(),
                  .block_threads = target.gpu().block_threads(),
                  .shared_bytes = target.gpu().shared_bytes(),
                  .doubles = !target.has_gpu() || target.gpu().doubles()}};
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

std::string Subject::WithThreads() const {
  return threads() == 0 ? "" : absl::StrCat(" with --threads ", threads());
}

database::Key Subject::Key(std::string timing) const {
  if (options.cold_constants) timing = kColdConstants;
  return {kernel.hash, fingerprint(), threads(), std::move(timing), options.cold, options.direct};
}

Kernel KernelOf(ir::Program program) {
  Kernel kernel{.program = std::move(program)};
  kernel.anonymous = ir::Anonymize(kernel.program);
  kernel.ranges = OpenRanges(kernel.program);
  kernel.hash = ir::CanonicalHash(kernel.program);
  return kernel;
}

const ir::Stage* FindParameter(const ir::Program& program, const std::string& name) {
  for (const int id : program.parameters) {
    if (program.stages[id].name == name) return &program.stages[id];
  }
  return nullptr;
}

absl::StatusOr<Kernel> CompileKernel(const v1::Workload& workload, const TensorHeaders& inputs,
                                     const Inputs& values, const language::Ranges& opened) {
  language::Options options{.kernel = workload.kernel(), .ranges = opened};
  options.ranges.merge(RangesAs<ir::Interval>(workload.ranges()));
  if (!workload.file().empty()) options.file_name = workload.file();
  for (const auto& [name, value] : workload.dims()) {
    if (!opened.contains(name)) options.dimensions[name] = value;
  }
  for (const v1::TensorHeader& header : inputs) {
    HONE_ASSIGN_OR_RETURN(language::TensorType type, ToTensorType(header));
    if (!options.inputs.emplace(header.name(), std::move(type)).second) {
      return absl::InvalidArgumentError(absl::StrCat("input ", header.name(), " is given twice"));
    }
  }
  if (workload.has_model()) return ImportModel(workload, options, values);
  HONE_ASSIGN_OR_RETURN(language::Kernel compiled, language::Compile(workload.source(), options));
  Kernel kernel = KernelOf(std::move(compiled.program));
  kernel.dims = std::move(compiled.dimensions);
  kernel.sizes = std::move(compiled.sizes);
  kernel.has_versions = !kernel.ranges.empty();
  if (kernel.has_versions) kernel.hash = ir::Sha256Hex("versions of " + kernel.hash);
  return kernel;
}

absl::Status CheckModelSize(const Call& call, const v1::Workload& workload) {
  int64_t bytes = workload.model().onnx().size();
  for (const auto& [location, file] : workload.model().files()) bytes += file.size();
  if (bytes <= call.settings().most_model_bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the model has ", bytes,
                                                 " bytes, which is past this farm's limit of ",
                                                 call.settings().most_model_bytes));
}

absl::StatusOr<Subject> Resolve(const Call& call, const v1::Workload& workload,
                                const TensorHeaders& inputs, const std::string& target,
                                const Inputs& values) {
  if (workload.has_threads()) HONE_RETURN_IF_ERROR(CheckThreads(workload.threads()));
  HONE_RETURN_IF_ERROR(CheckModelSize(call, workload));
  HONE_ASSIGN_OR_RETURN(Kernel kernel, CompileKernel(workload, inputs, values));
  HONE_RETURN_IF_ERROR(call.wanted());
  return Situate(call, std::move(kernel), workload, target);
}

absl::StatusOr<Subject> Situate(const Call& call, Kernel kernel, const v1::Workload& workload,
                                const std::string& target) {
  Subject subject{std::move(kernel)};
  for (const v1::RecordFile& file : workload.records()) {
    HONE_ASSIGN_OR_RETURN(subject.shelves.emplace_back(), Shelve(call, file));
  }
  if (target.empty()) {
    HONE_ASSIGN_OR_RETURN(NamedDevice found, FindDevice(call, workload.device(), subject.shelves));
    subject.device = std::move(found.device);
    subject.local_name = std::move(found.local_name);
    subject.target = ToTarget(subject.device->target());
  } else if (!subject.shelves.empty()) {
    return absl::InvalidArgumentError(
        "--target has no records: with --records, give --device and a name from the file");
  } else if (workload.device().empty()) {
    HONE_ASSIGN_OR_RETURN(subject.target, target::Named(target));
  } else {
    return absl::InvalidArgumentError("give --device or --target, not both");
  }
  const int threads = workload.has_threads() ? workload.threads() : subject.target.cores;
  // One thread of the host drives a GPU.
  subject.options = {.threads = subject.target.is_gpu() ? 1 : threads,
                     .direct = workload.direct(),
                     .cold = workload.cache() == v1::CACHE_COLD};
  HONE_RETURN_IF_ERROR(CheckMemory(subject, ir::ParameterBytes(subject.kernel.program)));
  return subject;
}

absl::Status CheckAttached(const Call& call, const Subject& subject) {
  HONE_RETURN_IF_ERROR(call.dispatcher.AwaitWorkers(call.wanted, subject.place()));
  // A local worker that has no word with the server just now is starting again.
  if (!subject.local_name.empty() || call.dispatcher.CountTakers(subject.place()) > 0) {
    return absl::OkStatus();
  }
  HONE_ASSIGN_OR_RETURN(const LocalDevices local, call.dispatcher.AllLocalDevices(call.wanted));
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Device> devices, call.database.Devices());
  std::erase_if(devices, [&](const v1::Device& device) {
    return call.dispatcher.CountTakers({device.fingerprint()}) == 0;
  });
  v1::DeviceStatus status;
  status.set_fingerprint(subject.fingerprint());
  call.dispatcher.Describe(status);
  const char* lack = status.workers() == 0           ? "no worker"
                     : status.state() == "set_aside" ? "no worker that is not set aside"
                     : status.state() == "draining"
                         ? "no worker that is not draining"
                         : "run-only workers, and none to build for them";
  return absl::FailedPreconditionError(absl::StrCat(
      "the device '", subject.device->name(), "' has ", lack,
      devices.empty() ? "; no device has one" : "; the devices that have workers are: ",
      JoinNames(local, devices)));
}

absl::Status CheckMemory(const Subject& subject, double bytes) {
  const double limit = subject.device ? subject.device->memory_bytes() : kAddressSpace;
  if (bytes <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "%s does not fit in memory at these dimensions: it needs %.1f GB, and %s has %.1f GB",
      subject.kernel.Title(), bytes / 1e9,
      subject.device ? subject.device->name() : "the address space", limit / 1e9));
}

absl::Status CheckThreads(int threads) {
  if (threads >= 1 && threads <= kMostThreads) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("--threads must be from 1 to ", kMostThreads, ", not ", threads));
}

std::string Label(const std::string& name) {
  return absl::CHexEscape(name.substr(0, kLongestModelName));
}

const char* CacheName(bool cold) { return cold ? "cold" : "warm"; }

}  // namespace hone::server
