// The loop program: loops, stores and buffers, with explicit vectors and masks.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/ir/program.h"
#include "core/schedule/schedule.h"
#include "core/target/dot_product.h"

namespace hone::lower {

// Where a buffer lives.
enum class Scope : uint8_t {
  kArgument,  // The caller's tensor number `offset`.
  kTable,     // In the library's read-only data.
  kConstant,  // At `offset` in the instance's constants, filled once.
  kShared,    // At `offset` in the instance's scratch memory.
  kThread,    // At `offset` in each thread's scratch memory.
  kStack,     // On a GPU, one thread's own; it stays in registers if its indices are constants.
  kBlock,     // At `offset` in the shared memory of a GPU's block.
  kRegister,  // Each element is a whole vector, and on a CPU every index is a constant.
};

// The rows of a tile that a group's matrix instruction reads (gpu/matrix.h).
struct Panels {
  int64_t rows;
  int64_t width;
};

struct Buffer {
  std::string name;
  ir::Type type;
  Scope scope;
  std::vector<int64_t> shape;  // At the largest sizes. Row-major: `pack` gives other layouts.
  int64_t offset = 0;
  int lanes = 1;  // Of a register. Outside a vector loop, a load gives its first lane.
  std::vector<ir::Expr> table;
  std::optional<target::DotProduct>
      dot;                    // Of registers: the instruction that adds products to them.
  bool streamed = false;      // Whether whole vectors are stored past the caches.
  bool preloaded = false;     // Whether loops fetch its next piece while they use the last.
  bool pipelined = false;     // Its pipeline, and no other barrier, keeps its uses apart.
  bool coefficients = false;  // A rewrite's table: a term with one of its zeros may be left out.
  bool cold = false;  // A GPU's thread seldom touches it, and has better uses for its registers.
  std::optional<Panels> panels;
  std::optional<int64_t> fewest;  // The elements of an argument at the smallest sizes.
  std::string contents;  // Of a constant. Equal in a kernel's schedules only if its values are.

  int64_t elements() const;
  int64_t bytes() const;
  // Those that may be read at any size.
  int64_t sure_elements() const { return fewest.value_or(elements()); }
  // Whether each of a GPU's threads has its own.
  bool is_private() const { return scope == Scope::kStack || scope == Scope::kRegister; }
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind : uint8_t {
    kFor,       // `body` for each `id` in [0, value).
    kIf,        // `body` if `value`, else `otherwise`.
    kStore,     // Element `index` of buffer `id` becomes `value` where `mask` holds.
    kPrefetch,  // Of element `index` of buffer `id`, which may be out of range.
    kPreload,   // The same, only as far as the second cache.

    // The rest are a GPU's, where each thread runs every statement.
    kBarrier,  // Waits for the block's threads, and for what they have stored.
    // `lanes` elements from the kLoad `value` on, or zeros where its mask is false, to element
    // `index` of buffer `id` on. Both indices are multiples of `lanes`.
    kCopy,
    kAsyncCopy,  // The same, to shared memory, some time before the kWait for it.
    kCommit,     // Closes a group of the thread's asynchronous copies.
    kWait,       // Until at most `lanes` groups are unfinished.
    kExchange,   // Element `index` of buffer `id` becomes the `value` of thread (own ^ `mask`).
    // `lanes` words from element `index` of buffer `id` on become a warp's pieces of 8-row
    // matrices, whose rows start at the threads' kLoads `value` (gpu/matrix.h).
    kLoadMatrix,
    kLoadTransposed,
    kMultiply,  // Adds the product of the buffers `operands` to buffer `id`, from `index` on.
    // The same for a group of warps, some time before the kGroupWait for it. The operands start at
    // the kLoads `value` and `mask`, and `operands` has 1 for each whose rows are its terms.
    kGroupMultiply,
    kGroupWait,  // Until at most `lanes` of those, which add to buffer `id`, are unfinished.
  };

  Kind kind;
  int id = 0;
  ir::Expr value;
  ir::Expr index;
  ir::Expr mask;
  schedule::LoopKind loop = schedule::LoopKind::kSerial;
  bool reduces = false;  // Whether the loop is a reduction's.
  int lanes = 1;         // Of each vector, in a loop that is yet to be vectorised.
  std::array<int, 2> operands{};
  Block body;
  Block otherwise;
};

Statement For(int variable, ir::Expr extent, Block body,
              schedule::LoopKind kind = schedule::LoopKind::kSerial);
Statement If(ir::Expr condition, Block body, Block otherwise = {});
Statement Store(int buffer, ir::Expr index, ir::Expr value, ir::Expr mask = ir::Boolean(true));
ir::Expr Load(ir::Type type, int buffer, ir::Expr index, ir::Expr mask = ir::Boolean(true));
ir::Expr Broadcast(ir::Expr value, int lanes);  // `value` itself if it has that many.
ir::Expr Ramp(ir::Expr base, const ir::Expr& stride, int lanes);  // `stride` is a size.
ir::Expr Swap(ir::Expr value, int distance);
// Lane n is lane order[n] of `a` followed by `b`, which have as many lanes as each other.
ir::Expr Shuffle(ir::Expr a, ir::Expr b, absl::Span<const int> order);
// The mask of the first `count` lanes; the scalar `true` if that is all of them.
ir::Expr FirstLanes(const ir::Expr& count, int lanes);
void Append(Block& block, Block more);

// Calls `visit` on every statement in `block`, at any depth, outer ones first.
void Visit(std::span<const Statement> block, absl::FunctionRef<void(const Statement&)> visit);

// Whether a loop is unrolled or a vector's, and whether `block` has one that is neither.
bool IsTile(const Statement& loop);
bool HasRealLoop(const Block& block);

bool HasBarrier(const Statement& statement);

// Calls `visit` on each buffer that `statement` itself names, leaving its body aside.
void VisitBuffers(const Statement& statement,
                  absl::FunctionRef<void(int buffer, bool writes)> visit);

// Replaces every expression in `block`, at any depth.
void ChangeEachExpr(Block& block, absl::FunctionRef<ir::Expr(const ir::Expr&)> change);

// A variable that is (the block's or the thread's number / stride) % extent.
struct Coordinate {
  int variable;
  schedule::Level level;
  int64_t stride;
  int64_t extent;
};

// How a GPU runs one of the program's functions.
struct Grid {
  int64_t blocks = 1;
  int64_t threads = 1;  // In each block.
  int64_t shared_bytes = 0;
  std::vector<Coordinate> coordinates;  // The first is the thread's whole number.
  ir::Expr needed_blocks;  // If it is defined, a size: the blocks after so many have no work.

  ir::Expr thread() const { return ir::Variable(coordinates[0].variable); }
  ir::Facts facts() const;
};

struct Parameter {
  std::string name;
  ir::Role role;
  ir::Type type;
  std::vector<ir::Expr> shape;  // Sizes.
};

struct LoopProgram {
  std::string name;
  std::vector<Parameter> parameters;  // The const inputs, the other inputs, the outputs.
  std::vector<std::string> checks;
  std::vector<ir::Dimension> dimensions;
  std::vector<Buffer> buffers;
  std::vector<std::string> variables;  // The name of each loop.
  // Each block becomes a function; only buffers in memory carry values from one to the next.
  std::vector<Block> prepare;  // Runs once, on the const inputs.
  std::vector<Block> run;
  std::vector<Grid> grids;  // On a GPU: one for each of `prepare`, then of `run`.
  int64_t constant_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t thread_scratch_bytes = 0;
  uint32_t features = 0;  // Those of the target that it uses.

  // Returns the new buffer's id.
  int AddRegisters(const std::string& stem, ir::Type type, int64_t count, int lanes);
};

std::string Print(const LoopProgram& program);

}  // namespace hone::lower
