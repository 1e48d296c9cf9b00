// Checks the types of expressions and turns them into drafts: IR in which a reduction may stand
// anywhere and no index is yet known to be in range.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/ir/program.h"
#include "core/language/syntax.h"

namespace hone::language {

// In a draft, variable n is the n-th index in scope, and:
//  - every index of a read that is not padded is a kChecked, whose id is one of `sites`;
//  - reduction n is a kRead of stage -1 - n, whose operands are its extents, then its term.
struct DraftNotes {
  struct Site {
    const Syntax* read;
    int stage;
    int axis;
  };
  struct Reduction {
    const Syntax* syntax;
    std::vector<const Syntax*> bindings;  // With those of the reductions merged into it.
  };

  const Reduction& reduction(const ir::Expr& draft) const { return reductions[-1 - draft->id]; }

  std::vector<Site> sites;
  std::vector<Reduction> reductions;
};

inline bool IsReduction(const ir::Expr& draft) {
  return draft->op == ir::Op::kRead && draft->id < 0;
}

// What names stand for.
struct Names {
  absl::flat_hash_map<std::string_view, ir::Expr> dimensions;
  absl::flat_hash_map<std::string_view, int> tensors;  // Stage ids; kNotYet for a later output.

  static constexpr int kNotYet = -1;
};

// Every call may throw SourceError.
class Translator {
 public:
  Translator(const Names& names, const ir::Program& program) : names_(names), program_(program) {}

  // A value to store in `tensor`, whose type is `type` if it has one yet.
  ir::Expr Stored(const Syntax& value, std::string_view tensor, std::optional<ir::Type> type);

  // An extent of a shape, as an i64. It is a constant if the dimensions are, and then it did not
  // overflow or divide by zero.
  ir::Expr Extent(const Syntax& extent);

  const DraftNotes& notes() const { return notes_; }

 private:
  // The draft of an f16 or bf16 is an f32.
  struct Typed {
    ir::Expr draft;
    ir::Type type;
  };

  // `met` is the type for literals to take.
  Typed Translate(const Syntax& node, std::optional<ir::Type> met = std::nullopt);
  Typed TranslateNode(const Syntax& node, ir::Type literal_type);
  Typed Cast(const Syntax& node);
  Typed Operation(const Syntax& node, ir::Type literal_type);
  Typed Pad(const Syntax& node);
  Typed Reduction(const Syntax& node, ir::Type literal_type);
  ir::Expr Read(const Syntax& node, bool checked);
  ir::Expr Condition(const Syntax& node);
  ir::Expr Index(const Syntax& node, std::string_view what);

  const Names& names_;
  const ir::Program& program_;
  DraftNotes notes_;
  bool in_shape_ = false;
};

// Fails at `place` if `expr` is beyond the IR's limits.
void CheckSize(const ir::Expr& expr, std::string_view place);

}  // namespace hone::language
