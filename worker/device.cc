#include "worker/device.h"

#include <hwloc.h>
#include <openssl/sha.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/runtime/processor.h"
#include "core/status/macros.h"
#include "core/target/target.h"
#include "worker/cgroup.h"

namespace hone::worker {
namespace {

using target::Isa;

static_assert(static_cast<int>(Isa::kAvx2) == runtime::kIsaAvx2 &&
              static_cast<int>(Isa::kAvx512) == runtime::kIsaAvx512 &&
              static_cast<int>(Isa::kNeon) == runtime::kIsaNeon);
static_assert(target::kVnni == runtime::kVnni && target::kDot == runtime::kDot &&
              target::kMixedDot == runtime::kMixedDot);

// What the processor says of itself. A cache's size is 0 if it does not say.
struct Processor {
  std::string vendor;  // On Arm, the implementer's number.
  int family = 0;
  int number = 0;  // The model's, or on Arm the part's.
  std::string brand;
  int64_t cache_bytes[3] = {};
};

// Describes the first core that this process may use.
Processor ReadProcessor(const cpu_set_t& cores) {
  // hwloc's plug-ins look for accelerators, which is slow.
  setenv("HWLOC_PLUGINS_PATH", "", 1);
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology,
                                                                          hwloc_topology_destroy);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  hwloc_topology_load(topology);
  int first = 0;
  while (!CPU_ISSET(first, &cores)) ++first;

  Processor processor;
  for (hwloc_obj_t part = hwloc_get_pu_obj_by_os_index(topology, first); part != nullptr;
       part = part->parent) {
    if (hwloc_obj_type_is_dcache(part->type) != 0 && part->attr->cache.depth <= 3) {
      processor.cache_bytes[part->attr->cache.depth - 1] = part->attr->cache.size;
    }
    for (const hwloc_info_s& info : std::span(part->infos, part->infos_count)) {
      const std::string_view name = info.name;
      const int number = static_cast<int>(std::strtol(info.value, nullptr, 0));
      if (name == "CPUVendor" || name == "CPUImplementer") processor.vendor = info.value;
      if (name == "CPUFamilyNumber") processor.family = number;
      if (name == "CPUModelNumber" || name == "CPUPart") processor.number = number;
      if (name == "CPUModel") processor.brand = info.value;
    }
  }
  return processor;
}

std::string ArmKind(const Processor& processor) {
  constexpr std::pair<int, const char*> kParts[] = {
      {0xd03, "cortex-a53"},  {0xd08, "cortex-a72"},  {0xd0b, "cortex-a76"}, {0xd0c, "neoverse-n1"},
      {0xd40, "neoverse-v1"}, {0xd49, "neoverse-n2"}, {0xd4f, "neoverse-v2"}};
  for (const auto& [number, kind] : kParts) {
    if (processor.vendor == "0x41" && processor.number == number) return kind;
  }
  return "armv8-a";
}

// The nearest of target::Named's kinds that has exactly `isa`.
std::string KindName(const Processor& processor, Isa isa) {
  if (isa == Isa::kNeon) return ArmKind(processor);
  const bool wide = isa == Isa::kAvx512;
  const int number = processor.number;
  if (processor.vendor == "AuthenticAMD" && processor.family >= 0x17) {
    if (wide) return processor.family == 0x19 ? "znver4" : "znver5";
    if (processor.family >= 0x19) return "znver3";
    return number < 0x30 ? "znver1" : "znver2";
  }
  if (processor.vendor == "GenuineIntel" && processor.family == 6) {
    if (!wide) return number == 0x97 || number == 0x9a || number >= 0xaa ? "alderlake" : "skylake";
    if (number == 0x55) return "skylake-avx512";
    return number == 0x8f || number >= 0xad ? "sapphirerapids" : "icelake-server";
  }
  return wide ? "x86-64-v4" : "x86-64-v3";
}

absl::StatusOr<Isa> WidestIsa() {
  for (const Isa isa : {Isa::kAvx512, Isa::kAvx2, Isa::kNeon}) {
    if (runtime::Supports(static_cast<int>(isa))) return isa;
  }
  return absl::FailedPreconditionError(
      "this processor is too old: Hone needs AVX2, FMA and F16C on x86-64, or NEON on aarch64");
}

}  // namespace

std::string NameOfModel(const std::string& model) {
  std::string text = absl::StrReplaceAll(absl::AsciiStrToLower(model.substr(0, model.find('@'))),
                                         {{"(r)", ""}, {"(tm)", ""}});
  std::ranges::replace_if(text, [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, ' ');
  std::vector<std::string> words = absl::StrSplit(text, ' ', absl::SkipEmpty());
  std::erase_if(words, [](const std::string& word) {
    return word == "cpu" || word == "processor" || absl::EndsWith(word, "-core");
  });
  return absl::StrJoin(words, "-");
}

std::string Fingerprint(const std::string& text) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest), sizeof(digest) / 2});
}

v1::Target ToMessage(const target::Target& target) {
  v1::Target message;
  message.set_isa(static_cast<v1::Isa>(v1::ISA_AVX2 + static_cast<int>(target.isa)));
  message.set_name(target.name);
  message.set_triple(target.triple);
  message.set_cpu(target.cpu);
  message.set_tune(target.tune);
  message.set_vector_bytes(target.vector_bytes);
  message.set_vector_registers(target.vector_registers);
  message.set_l1_bytes(target.l1_bytes);
  message.set_l2_bytes(target.l2_bytes);
  message.set_l3_bytes(target.l3_bytes);
  message.set_cores(target.cores);
  message.set_features(target.features);
  if (!target.is_gpu()) return message;
  v1::Gpu& gpu = *message.mutable_gpu();
  gpu.set_capability(target.gpu.capability);
  gpu.set_block_threads(target.gpu.block_threads);
  gpu.set_shared_bytes(target.gpu.shared_bytes);
  gpu.set_doubles(target.gpu.doubles);
  return message;
}

absl::Status KeepToCores(const std::string& list) {
  cpu_set_t usable{};
  sched_getaffinity(0, sizeof(usable), &usable);
  cpu_set_t chosen{};
  for (const absl::string_view item : absl::StrSplit(list, ',')) {
    const std::vector<std::string> ends = absl::StrSplit(item, absl::MaxSplits('-', 1));
    int first = 0;
    int last = 0;
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last) ||
        first > last) {
      return absl::InvalidArgumentError(
          absl::StrCat("--cores ", list, ": expected the cores' numbers, as in 0-3,8"));
    }
    for (int core = first; core <= last; ++core) {
      if (!CPU_ISSET(core, &usable)) {
        return absl::InvalidArgumentError(
            absl::StrCat("--cores ", list, ": this process may not use core ", core));
      }
      CPU_SET(core, &chosen);
    }
  }
  sched_setaffinity(0, sizeof(chosen), &chosen);
  return absl::OkStatus();
}

absl::StatusOr<v1::Device> DiscoverDevice() {
  HONE_ASSIGN_OR_RETURN(const Isa isa, WidestIsa());
  cpu_set_t affinity;
  if (sched_getaffinity(0, sizeof(affinity), &affinity) != 0) {
    return absl::FailedPreconditionError("cannot tell which cores this process may use");
  }
  const Processor processor = ReadProcessor(affinity);
  HONE_ASSIGN_OR_RETURN(target::Target kind, target::Named(KindName(processor, isa)));
  const Quota quota = ReadQuota();
  const auto cores =
      static_cast<int>(std::clamp<double>(std::floor(quota.cores), 1, CPU_COUNT(&affinity)));
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * getpagesize();

  v1::Device device;
  device.set_kind("cpu");
  // On Arm the brand is the kernel's invention, and varies with it.
  const bool branded = isa != Isa::kNeon && !NameOfModel(processor.brand).empty();
  device.set_model(branded ? std::string(absl::StripAsciiWhitespace(processor.brand)) : kind.name);
  device.set_name(NameOfModel(device.model()));
  device.set_fingerprint(Fingerprint(absl::StrJoin(
      std::tuple(processor.vendor, processor.family, processor.number, device.name(),
                 static_cast<int>(isa), absl::StrJoin(processor.cache_bytes, ","), cores),
      "/")));
  device.set_memory_bytes(static_cast<int64_t>(std::min(memory, quota.memory_bytes)));

  // Some boards and virtual machines do not describe their caches.
  if (processor.cache_bytes[0] > 0 && processor.cache_bytes[1] > 0) {
    kind.l1_bytes = processor.cache_bytes[0];
    kind.l2_bytes = processor.cache_bytes[1];
    kind.l3_bytes = processor.cache_bytes[2];
  }
  kind.cores = cores;
  kind.features = runtime::Features(static_cast<int>(isa));
  *device.mutable_target() = ToMessage(kind);
  return device;
}

}  // namespace hone::worker
