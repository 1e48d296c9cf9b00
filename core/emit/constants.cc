#include "core/emit/constants.h"

#include <map>
#include <set>
#include <string>

namespace hone::emit {
namespace {

// Leaves only the blocks of `prepare` that the buffers in `needed` depend on.
void PrepareOnly(std::set<int> needed, lower::LoopProgram& program) {
  for (int64_t n = std::ssize(program.prepare) - 1; n >= 0; --n) {
    bool is_needed = false;
    std::set<int> sources;
    lower::Visit(program.prepare[n], [&](const lower::Statement& statement) {
      lower::VisitBuffers(statement, [&](int id, bool writes) {
        is_needed |= writes && needed.contains(id);
        if (program.buffers[id].scope != lower::Scope::kConstant) sources.insert(id);
      });
    });
    if (is_needed) {
      needed.merge(sources);
    } else {
      program.prepare.erase(program.prepare.begin() + n);
      if (!program.grids.empty()) program.grids.erase(program.grids.begin() + n);
    }
  }
}

}  // namespace

std::vector<lower::LoopProgram> ShareConstants(const Versions& versions) {
  constexpr int64_t kAlignment = 64;
  std::vector<lower::LoopProgram> programs;
  std::map<std::string, int64_t> offsets;
  int64_t bytes = 0;
  for (const Version& version : versions) {
    lower::LoopProgram& program = programs.emplace_back(*version.loops);
    std::set<int> own;
    for (int id = 0; id < program.buffers.size(); ++id) {
      lower::Buffer& buffer = program.buffers[id];
      if (buffer.scope != lower::Scope::kConstant) continue;
      const auto [place, is_new] = offsets.try_emplace(buffer.contents, bytes);
      buffer.offset = place->second;
      if (!is_new) continue;
      own.insert(id);
      bytes += ir::RoundUp(buffer.bytes(), kAlignment);
    }
    if (programs.size() > 1) PrepareOnly(std::move(own), program);
  }
  for (lower::LoopProgram& program : programs) program.constant_bytes = bytes;
  return programs;
}

}  // namespace hone::emit
