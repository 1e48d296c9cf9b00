// What a request is about: its workload, compiled, and the hardware that it is meant for.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/ir/model.h"
#include "core/language/language.h"
#include "core/rules/space.h"
#include "core/target/target.h"
#include "database/database.h"
#include "hone/v1/hone.pb.h"
#include "server/call.h"

namespace hone::server {

using TensorHeaders = google::protobuf::RepeatedPtrField<v1::TensorHeader>;

// Bytes, by the parameter's name.
using Inputs = std::map<std::string, std::string>;

// A kernel, or a whole model.
struct Kernel {
  // "kernel matmul" or "model resnet".
  std::string Title() const { return (is_model ? "model " : "kernel ") + program.name; }

  // Whether its library is made of others (design.h), each with records of its own.
  bool has_parts() const { return is_model || has_versions; }

  ir::Program program;    // A model's weights are not among its parameters.
  ir::Program anonymous;  // What a kernel's stored steps are written against.
  language::Dimensions dims;
  language::Ranges ranges;     // The open dimensions, which are not in `dims`.
  language::Dimensions sizes;  // Of those, as far as the request's inputs give them.
  std::string hash;
  bool is_model = false;
  // A lone kernel with open dimensions. One of its versions is not, even if its box is the whole
  // range, and so the two have different hashes.
  bool has_versions = false;
  bool is_pinned = false;  // A version that has just one size of a dimension that is open.
  std::shared_ptr<const ir::Model> model;  // Null unless a request brought it.
};

// An export that a request brought, as a database of its own.
struct Shelf {
  std::string file;
  std::shared_ptr<database::Database> database;
};

struct Subject {
  Kernel kernel;
  std::optional<v1::Device> device;  // None where the request names a kind of hardware.
  std::string local_name;            // Empty unless the device is one of this machine's.
  target::Target target;
  rules::Options options;
  std::vector<Shelf> shelves;

  // What records are kept under and reports give: 0 on a GPU, where --threads plays no part.
  int threads() const { return target.is_gpu() ? 0 : options.threads; }

  // Another kernel, for the same hardware and with the same options.
  Subject With(Kernel other) const {
    return {std::move(other), device, local_name, target, options, shelves};
  }

  // For a message: " with --threads 2", or nothing on a GPU.
  std::string WithThreads() const;

  Order OrderAt(Place place, const Call& call) const {
    return {std::move(place), call.caller.user, call.job, kernel.hash};
  }

  // These three need a device.
  Place place() const { return {fingerprint(), local_name, device->kind()}; }
  const std::string& fingerprint() const { return device->fingerprint(); }
  database::Key Key(std::string timing = "") const;
};

// With one schedule for all its sizes.
Kernel KernelOf(ir::Program program);

// Null if there is none.
const ir::Stage* FindParameter(const ir::Program& program, const std::string& name);

// `inputs` must fit the signature, and bind the dimensions that their shapes determine. A model
// takes for constants those of their `values` that fix a shape or an axis. The dimensions in
// `opened` are left open, whatever the workload says of them.
absl::StatusOr<Kernel> CompileKernel(const v1::Workload& workload, const TensorHeaders& inputs = {},
                                     const Inputs& values = {},
                                     const language::Ranges& opened = {});

absl::StatusOr<language::TensorType> ToTensorType(const v1::TensorHeader& header);
target::Target ToTarget(const v1::Target& target);

// The kernel, the device or else the kind of hardware called `target`, and the options. It
// refuses tensors that cannot fit in the device's memory.
absl::StatusOr<Subject> Resolve(const Call& call, const v1::Workload& workload,
                                const TensorHeaders& inputs = {}, const std::string& target = "",
                                const Inputs& values = {});

// Likewise for a kernel that is at hand, in place of the workload's.
absl::StatusOr<Subject> Situate(const Call& call, Kernel kernel, const v1::Workload& workload,
                                const std::string& target = "");

// InvalidArgument if the workload has a model that is larger than the server takes.
absl::Status CheckModelSize(const Call& call, const v1::Workload& workload);

// FailedPrecondition, listing the devices that have workers, if the subject's has none that takes
// work.
absl::Status CheckAttached(const Call& call, const Subject& subject);

// InvalidArgument if `bytes` are more than the subject's hardware has.
absl::Status CheckMemory(const Subject& subject, double bytes);

absl::Status CheckThreads(int threads);

// A name from a model, which may be any bytes, as a short line of plain ASCII.
std::string Label(const std::string& name);

// "cold" or "warm".
const char* CacheName(bool cold);

}  // namespace hone::server
