// The kernel language (docs/language.md): source text to IR.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"

namespace hone::language {

inline constexpr int64_t kMaxSourceBytes = 16 << 20;

using Dimensions = std::map<std::string, int64_t>;
using Ranges = std::map<std::string, ir::Interval>;

struct TensorType {
  ir::Type type;
  std::vector<int64_t> shape;
};

struct Options {
  std::string file_name = "<source>";  // For messages.
  std::string kernel;                  // May be empty if the source has only one.
  Dimensions dimensions;
  // The dimensions to leave open. One whose range has a single size is as if it were above.
  Ranges ranges;

  // The tensors at hand for some or all of the inputs, by name. They must fit the signature, and
  // they bind the dimensions that their shapes determine, but for the open ones.
  std::map<std::string, TensorType> inputs;
};

struct Kernel {
  ir::Program program;    // Named as the kernel is.
  Dimensions dimensions;  // All that the kernel uses and are not open, given or inferred.
  Dimensions sizes;       // Of the open ones that the inputs' shapes determine.
};

// Every failure is InvalidArgument. One that has a place in the source reads
// "FILE:LINE:COLUMN: cause", followed by the line and a caret.
absl::StatusOr<Kernel> Compile(std::string_view source, const Options& options = {});

}  // namespace hone::language
