// What each kind of step is called and which arguments it takes.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "core/schedule/schedule.h"

namespace hone::schedule {

struct Syntax {
  const char* name;
  // One letter for each argument: t a tensor, l one of the stage's loops, a one of its axes, n a
  // count, s another stage, h one of that stage's loops, p a number of a layout, v a Level.
  std::string_view arguments;
  bool repeats;  // Whether more of the last kind may follow.
  const char* example;
  size_t optional = 0;  // How many of the last arguments may be left out together.

  char KindOf(size_t position) const {
    return position < arguments.size() ? arguments[position] : repeats ? arguments.back() : '\0';
  }
};

// Indexed by StepKind.
inline constexpr auto kSyntax = std::to_array<Syntax>({
    {"pack", "tp", true, "pack C B d1/16 d0 d1%16"},
    {"pad", "t", false, "pad Y X"},
    {"cache_read", "ts", true, "cache_read C A", 1},
    {"cache_write", "", false, "cache_write C"},
    {"factor", "an", false, "factor C k 256"},
    {"winograd", "n", true, "winograd Y 4 4"},
    {"online_softmax", "n", false, "online_softmax O.sum 512"},
    {"matrix", "nnn", false, "matrix Y 128 64 32"},
    {"flatten", "a", false, "flatten Z y"},
    {"widen", "", false, "widen B.pack"},
    {"reciprocal", "", false, "reciprocal Y"},
    {"split", "ln", true, "split C i 6"},
    {"fuse", "ll", true, "fuse C i j"},
    {"reorder", "ll", true, "reorder C k j"},
    {"parallel", "l", false, "parallel C i"},
    {"vectorize", "l", false, "vectorize C j"},
    {"unroll", "l", false, "unroll C i"},
    {"inline", "", false, "inline Z"},
    {"compute_at", "sh", false, "compute_at Z Y i"},
    {"compute_with", "sh", false, "compute_with X Y i"},
    {"store_at", "sh", false, "store_at Z Y i", 2},
    {"fold_storage", "a", false, "fold_storage Z i"},
    {"prefetch", "tln", false, "prefetch C B k 8"},
    {"tensorize", "l", false, "tensorize C k.1"},
    {"stream", "", false, "stream Y"},
    {"bind", "lv", false, "bind C i.0 block"},
    {"pipeline", "ln", false, "pipeline C k.0 2"},
    {"pitch", "n", false, "pitch A.cache 4"},
    {"preload", "t", false, "preload C B.pack"},
});

// Indexed by Level.
inline constexpr std::array kLevelNames = {"block", "thread"};

inline const Syntax& SyntaxOf(StepKind kind) { return kSyntax[static_cast<int>(kind)]; }

// The largest count that a step may hold, and the most steps in a schedule.
inline constexpr int64_t kMaxCount = int64_t{1} << 40;
inline constexpr size_t kMaxSteps = 1 << 20;

}  // namespace hone::schedule
