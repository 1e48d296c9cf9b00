// One random kernel with a random schedule.
#pragma once

#include <random>
#include <string>

#include "core/language/language.h"
#include "core/rules/space.h"

namespace hone {

// A start of the search, or any other point that it could send.
rules::Point RandomPoint(const rules::Space& space, std::mt19937_64& random);

struct Draw {
  enum class Sizes : uint8_t { kFixed, kOpen };

  Draw(int number, bool gpu, Sizes sizes = Sizes::kFixed);

  // Whether the schedule is one that the rules give, and not a list of random steps.
  static bool IsFromFamilies(int number, bool gpu);

  std::mt19937_64 random;
  language::Ranges ranges;
  std::string source;
  ir::Program program;
  target::Target target;
  absl::StatusOr<schedule::Schedule> schedule;
};

}  // namespace hone
