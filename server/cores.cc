#include "server/cores.h"

#include <sched.h>

#include <atomic>
#include <thread>
#include <vector>

namespace hone::server {

int UsableCores() {
  cpu_set_t usable{};
  sched_getaffinity(0, sizeof(usable), &usable);
  return CPU_COUNT(&usable);
}

void ParallelFor(int count, absl::FunctionRef<void(int)> body) {
  static std::atomic<int> busy = 0;
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int index = next++; index < count; index = next++) body(index);
    --busy;
  };
  ++busy;
  const int cores = UsableCores();
  std::vector<std::jthread> others;
  for (int n = 1; n < count && busy < cores; ++n) {
    ++busy;
    others.emplace_back(work);
  }
  work();
}

}  // namespace hone::server
