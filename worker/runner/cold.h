// Makes a call start as it would deep in a large model: its data far away, and its threads ready.
#pragma once

#include <cstddef>
#include <span>

namespace hone::worker {

// Returns once none of `bytes` is in any core's cache, at any level.
void Evict(std::span<const std::byte> bytes);

// A library's threads would fall asleep during a long eviction, and the next call would pay for
// waking them. This stops the clock by which they do so, for every thread but the caller's and for
// the rest of the process's life.
void KeepOtherThreadsAwake();

}  // namespace hone::worker
