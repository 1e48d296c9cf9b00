// The syntax tree. Every string is a part of the source.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "core/ir/program.h"

namespace hone::language {

inline constexpr int kMaxRank = 8;
inline constexpr int kMaxIndices = 32;  // In scope at once.

struct Syntax {
  enum class Kind : uint8_t {
    kLiteral,    // `word`, negated if `flipped`.
    kIndex,      // Number `variable` among the indices in scope, outermost first.
    kDimension,  // `word`.
    kRead,       // Tensor `word` at `args`.
    kPad,
    kCast,       // To `type`.
    kOperation,  // `op`, spelled `word`, with its operands swapped if `flipped`.
    kBinding,    // Declares the index `word`, with its bound in `args` if it has one.
    kReduction,  // `args` are bindings, then the term. `op` folds, or kLess for argmin and argmax,
                 // which is `flipped`.
  };

  // What is made of literals alone takes the type of what it meets.
  enum class Typing : uint8_t { kAnyNumber, kAnyFloat, kFixed };

  Kind kind;
  Typing typing = Typing::kFixed;
  ir::Op op = ir::Op::kConstant;
  ir::Type type = ir::Type::kI64;
  bool flipped = false;
  int16_t variable = 0;
  int16_t depth = 1;
  std::string_view word;
  std::string_view text;  // All of it.
  std::vector<const Syntax*> args;
};

struct Parameter {
  std::string_view name;
  ir::Role role;
  ir::Type type;
  std::vector<const Syntax*> shape;
};

struct Statement {
  std::string_view name;
  ir::Role role;
  std::vector<const Syntax*> bindings;
  const Syntax* value = nullptr;

  // A table's.
  ir::Type type = ir::Type::kF32;
  std::vector<int64_t> shape;
  std::vector<const Syntax*> entries;
};

struct KernelSyntax {
  std::string_view name;
  std::vector<Parameter> parameters;
  std::vector<Statement> statements;
  std::vector<std::string_view> dimensions;  // The first use of each.
};

struct SourceFile {
  std::vector<KernelSyntax> kernels;
  std::deque<Syntax> nodes;  // Owns every tree, so that no destructor recurses.
};

}  // namespace hone::language
