// A schedule: a program, the steps that were applied to it, and the loops that they leave.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "core/ir/program.h"

namespace hone::schedule {

enum class StepKind : uint8_t {
  // Rewrites, which add a stage at the end of the program.
  kPack,        // args: the tensor, then (dimension, divisor, modulus or 0) for each new dimension.
  kPad,         // args: the tensor.
  kCacheRead,   // args: the tensor, then any other stages that are to read the copy.
  kCacheWrite,  // No args.
  kFactor,      // args: a reduction axis, and the number of its terms in each part.
  kWinograd,    // args: the tile's size along each of the window's axes.
  kOnlineSoftmax,  // args: the number of terms in each block.
  kMatrix,         // args: what the rows, the columns and the terms are padded to multiples of.
  // Rewrites that change a stage in place.
  kFlatten,     // args: an axis.
  kWiden,       // No args.
  kReciprocal,  // No args.
  // Loop steps.
  kSplit,        // args: a loop, then the extents of the inner loops that it becomes.
  kFuse,         // args: neighbouring loops, outermost first.
  kReorder,      // args: loops, in the order that they are to take among their own places.
  kParallel,     // args: a loop.
  kVectorize,    // args: a loop.
  kUnroll,       // args: a loop.
  kInline,       // No args.
  kComputeAt,    // args: a stage, and one of its loops.
  kComputeWith,  // args: a stage, and one of its loops.
  kStoreAt,      // args: a stage and one of its loops, or nothing for the root.
  kFoldStorage,  // args: an axis.
  kPrefetch,     // args: a tensor, a loop, and how many of its iterations to look ahead.
  kTensorize,    // args: a loop.
  kStream,       // No args.
  kBind,         // args: a loop, and a Level.
  kPipeline,     // args: a loop, and how many buffers each stage in it has.
  kPitch,        // args: the spare elements after each row.
  kPreload,      // args: a tensor.
};

// What a GPU runs the iterations of a bound loop on.
enum class Level : uint8_t { kBlock, kThread };

// Stages and loops go by their ids, so a step is blind to names.
struct Step {
  StepKind kind;
  int stage;
  std::vector<int64_t> args;
};

enum class LoopKind : uint8_t { kSerial, kParallel, kVector, kUnrolled, kBlock, kThread };

struct Loop {
  std::string name;
  bool reduces = false;
  bool pinned = false;  // A stage or a prefetch is placed in it, so it must stay.
  LoopKind kind = LoopKind::kSerial;
};

// whole = outer * (the extent of inner) + inner.
struct Relation {
  int whole;
  int outer;
  int inner;
  int64_t factor;  // For a split of `whole`, the extent of `inner`; 0 where the two were fused.
};

struct Place {
  int stage;
  int loop;
  bool operator==(const Place&) const = default;
};

struct Prefetch {
  int tensor;
  int loop;
  int64_t distance;
};

struct Pipeline {
  int loop;
  int64_t depth;
};

// How one stage runs.
struct Nest {
  explicit Nest(const ir::Stage& stage);

  std::vector<Loop> loops;  // Every loop that it ever had, by id; first the stage's variables.
  std::vector<Relation> relations;
  std::vector<int> order;  // The loops that it has now, outermost first.

  bool inlined = false;
  std::optional<Place> compute_at;  // None: once, at the root.
  bool beside = false;              // It covers its host's own elements there (compute_with).
  bool stored_apart = false;        // Whether `store_at` applies; else stored where it is computed.
  std::optional<Place> store_at;
  std::optional<int> folded_axis;
  std::vector<Prefetch> prefetches;
  std::vector<int> preloads;          // Of tensors.
  std::optional<int> tensorized;      // An unrolled loop whose terms an instruction sums.
  std::array<ir::Type, 2> factors{};  // What its factors fit, whatever later steps store them as.
  std::optional<Pipeline> pipeline;
  int64_t spare = 0;     // Elements after each row of its storage.
  bool streams = false;  // Its stores go past the caches.

  bool scheduled = false;  // Whether any loop step names the stage.

  int PositionOf(int loop) const;  // In `order`, or -1.
};

// A float sum adds at most this many values one after another, so that its error does not grow
// with its length.
inline constexpr int64_t kMaxChain = 1024;
// A GPU's thread that has more sums than this keeps the totals of those chains in memory.
inline constexpr int64_t kMaxSpareSums = 32;

class Schedule {
 public:
  // With no steps, each stage runs whole and alone, on one thread.
  explicit Schedule(ir::Program program);

  // A step that is refused changes nothing; its InvalidArgument error names the loop and the
  // reason. What depends on all the steps together is checked by lower::Lower.
  absl::Status Apply(const Step& step);

  const ir::Program& original() const { return *original_; }
  // The program as the rewrites and `inline` left it.
  const ir::Program& program() const { return program_; }
  const Nest& nest(int stage) const { return nests_[stage]; }
  const std::vector<Step>& steps() const { return steps_; }

  // The stages that read `stage`.
  std::vector<int> ReadersOf(int stage) const;

  // "loop `i.0` of `C`", for messages.
  std::string Describe(Place place) const;

 private:
  static constexpr char kSkipsCheck[] =
      "it checks an index at run time, and its readers may not need all of it";

  absl::Status CheckArguments(const Step& step) const;

  // A rewrite may hide that all of a stage is needed, but cannot change it.
  void NoteWhatIsNeeded();
  bool MaySkipCheck(int stage) const;

  // rewrites.cc
  absl::Status Pack(int stage, int tensor, absl::Span<const int64_t> layout, const char* suffix);
  absl::Status Pad(int stage, int tensor);
  absl::Status CacheRead(int stage, int tensor, absl::Span<const int64_t> others);
  absl::Status CacheWrite(int stage);
  absl::Status Factor(int stage, int variable, int64_t terms);
  absl::Status Winograd(int stage, absl::Span<const int64_t> tiles);
  absl::Status Flatten(int stage, int axis);
  absl::Status Inline(int stage);
  absl::Status CheckUnscheduled(int stage) const;
  absl::Status CheckOperand(int stage, int tensor) const;
  // Adds `stage` as a temporary, and returns its id.
  int AddStage(ir::Stage stage);
  // Makes `stage` element-wise, with these values and fresh loops.
  void Redefine(int stage, std::vector<ir::Expr> values);
  void NoteReads(int stage);

  // online_softmax.cc
  absl::Status OnlineSoftmax(int stage, int64_t size);

  // matrix.cc
  absl::Status Matrix(int stage, absl::Span<const int64_t> multiples);

  // narrow.cc
  absl::Status Widen(int stage);
  absl::Status Tensorize(int stage, int loop);

  // reciprocal.cc
  absl::Status Reciprocal(int id);

  // loop_steps.cc
  absl::Status Split(int stage, int loop, absl::Span<const int64_t> extents);
  absl::Status Fuse(int stage, absl::Span<const int64_t> loops);
  absl::Status Reorder(int stage, absl::Span<const int64_t> loops);
  absl::Status Mark(int stage, int loop, LoopKind kind);
  absl::Status ComputeAt(int stage, Place place, bool beside);
  absl::Status StoreAt(int stage, std::optional<Place> place);
  absl::Status FoldStorage(int stage, int axis);
  absl::Status AddPrefetch(int stage, const Prefetch& prefetch);
  absl::Status Preload(int stage, int tensor);
  absl::Status Stream(int stage);
  absl::Status Pitch(int stage, int64_t spare);
  absl::Status AddPipeline(int stage, const Pipeline& pipeline);
  void Pin(Place place);
  absl::Status CheckPlain(Place place) const;

  std::shared_ptr<const ir::Program> original_;
  ir::Program program_;
  std::vector<Nest> nests_;
  std::vector<std::vector<int>> readers_;        // May still list stages that have stopped reading.
  absl::flat_hash_map<std::string, int> names_;  // How many stages have asked for each.
  std::vector<Step> steps_;
  absl::flat_hash_set<int> wholly_needed_;  // The stages that were seen to be, before some rewrite.
};

// The error of a step that cannot be carried out.
template <typename... Parts>
absl::Status Refusal(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace hone::schedule
