#include "core/rules/gpu/estimate.h"

#include <algorithm>
#include <cmath>

namespace hone::rules {
namespace {

// Of one multiprocessor.
constexpr double kRegisters = 65536;
constexpr double kResidentThreads = 2048;
constexpr double kResidentBlocks = 32;
constexpr double kSchedulers = 4;
constexpr double kLine = 128;  // The bytes that its first cache gives in a cycle.
constexpr double kFetchedPerCycle = 32;
constexpr double kMemoryPerCycle = 12;

constexpr double kMostRegisters = 255;
constexpr double kAddressRegisters = 40;
constexpr double kSector = 32;
constexpr double kWaitCycles = 500;
constexpr double kLaunchCycles = 3000;
constexpr double kBlockCycles = 30;
constexpr double kLoadsInFlight = 8;
constexpr double kThreadStart = 20;  // Instructions that work out where a thread is.

double PointsOf(const std::vector<int64_t>& box, uint64_t variables) {
  double points = 1;
  for (int n = 0; n < box.size(); ++n) points *= (variables & Bit(n)) != 0 ? box[n] : 1;
  return points;
}

void AddAccess(const Access& access, const Sharing& sharing, Launch& launch) {
  const auto stride = [&](int variable) {
    if (variable < 0) return 0.0;
    const Motion& motion = access.motions[variable];
    return motion.stride       ? std::abs(*motion.stride)
           : motion.period > 1 ? 1.0 / motion.period
                               : kLine;
  };
  const double step = stride(sharing.vector);
  const double width = step > 1 || access.guarded
                           ? access.bytes
                           : std::clamp<double>(sharing.run * step * access.bytes, access.bytes,
                                                target::kWidestAccess);
  const double count = access.Footprint(sharing.thread) / width;
  const double gap =
      stride(sharing.across) * access.bytes * (sharing.across == sharing.vector ? sharing.run : 1);
  launch.instructions += count * (access.guarded ? 5 : 2);
  launch.local_bytes += count * launch.threads * std::clamp(gap, kLine / target::kWarp, kLine);
  if (access.nearby) return;
  double row = 1;  // The neighbouring elements that a block takes.
  for (int n = 0; n < sharing.block.size(); ++n) {
    if (stride(n) > 0 && stride(n) <= 2) row = std::max<double>(row, sharing.block[n]);
  }
  const double footprint = access.Footprint(sharing.block);
  launch.fetched_bytes += footprint * std::max(1.0, kSector / (row * access.bytes));
  launch.distinct_bytes +=
      std::min(footprint * launch.blocks, 1.0 * access.elements * access.bytes);
  launch.waits += count / kLoadsInFlight;
}

}  // namespace

double LaunchCycles(const Launch& launch, const target::Target& target) {
  const double threads = static_cast<double>(ir::RoundUp(launch.threads, target::kWarp));
  const double registers = launch.registers + kAddressRegisters;
  const double resident = std::floor(
      std::min({kResidentBlocks, kResidentThreads / threads, kRegisters / (registers * threads),
                static_cast<double>(target.gpu.shared_bytes) / (launch.shared_bytes + 1)}));
  if (resident < 1 || registers > kMostRegisters || threads > target.gpu.block_threads ||
      launch.blocks > INT32_MAX)
    return kImpossible;
  const double blocks = std::ceil(launch.blocks / target.cores);  // On the busiest.
  const double warps = std::min(blocks, resident) * threads / target::kWarp / kSchedulers;
  const double busy = std::min(warps, 1.0) * (1 - 0.3 / std::max(warps, 1.0));
  const double issuing =
      (launch.instructions + kThreadStart) * threads / target::kWarp / kSchedulers;
  const double computing =
      blocks *
      (std::hypot(issuing, launch.matrix_cycles, launch.local_bytes / kLine) / busy + kBlockCycles);
  const double moving = std::max(blocks * launch.fetched_bytes / kFetchedPerCycle,
                                 launch.distinct_bytes / (kMemoryPerCycle * target.cores));
  const double waiting = std::ceil(blocks / resident) * (1 + launch.waits) * kWaitCycles;
  return kLaunchCycles + std::hypot(computing, moving, waiting);
}

void AddWork(const Pattern& stage, const Sharing& sharing, bool stores, Launch& launch) {
  for (const Operation& operation : stage.operations)
    launch.instructions += operation.weight * PointsOf(sharing.thread, operation.variables);
  for (const Access& read : stage.reads) AddAccess(read, sharing, launch);
  if (stores) AddAccess(stage.write, sharing, launch);
}

void AddCombining(const target::Target& target, int64_t lanes, int64_t values, Launch& launch) {
  const int64_t warps = lanes / target::kWarp;
  launch.instructions += values * (4 * std::log2(lanes) + (warps > 1 ? 2.0 * warps + 20 : 0));
  // A value has 8 bytes at most. Without CUDA's instruction, exchanges go through memory too.
  const bool exchanges = target.isa == target::Isa::kCuda;
  launch.shared_bytes +=
      8.0 * values * launch.threads * ((warps > 1 ? 1 : 0) + (exchanges ? 0 : 1));
}

}  // namespace hone::rules
