// ONNX models (docs/models.md): a file's bytes to IR.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/model.h"

namespace hone::onnx {

// A tensor that is at hand for one of the model's inputs.
struct Input {
  ir::Type type;
  std::vector<int64_t> shape;
  std::optional<std::string_view> bytes;  // As a Weight's.
};

// What it views need last only as long as the call of Import.
struct Options {
  std::string file_name = "<model>";  // For messages.
  std::map<std::string, int64_t> dimensions;
  // The dimensions to leave open, whatever the inputs' shapes say. One whose range has a single
  // size is as if it were above.
  std::map<std::string, ir::Interval> ranges;

  // They must fit the signature, and they bind the dimensions that their shapes determine. Where a
  // node needs an input's values to know a shape or an axis, `bytes` become a constant. The input
  // stays a parameter.
  std::map<std::string, Input> inputs;

  // The files of external data, by the location that the model gives.
  std::map<std::string, std::string_view> files;
};

struct Imported {
  ir::Model model;
  std::map<std::string, int64_t> dimensions;  // All that the inputs name and are not open.
  std::map<std::string, int64_t> sizes;       // Of the open ones that the given inputs have.
};

// Every failure is InvalidArgument, and starts with the file's name. All the nodes whose operators
// are not supported are listed in one.
absl::StatusOr<Imported> Import(std::string_view bytes, const Options& options = {});

}  // namespace hone::onnx
