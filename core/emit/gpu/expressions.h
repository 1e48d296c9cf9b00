// The loop program's expressions, in the C that CUDA and OpenCL share.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/lower/loop_program.h"

namespace hone::emit {

std::string BufferName(int id);
std::string VariableName(int id);
std::string DimensionName(int id);
// How memory holds a type: a bool is a byte.
std::string StoredType(ir::Type type);
std::string PrintConstant(const ir::Expr& constant);

// Prints the expressions of one statement. An i64 whose values fit is worked out as an i32, which
// is a GPU's own width.
class ExpressionPrinter {
 public:
  // What has to be worked out first, or only once, is defined at the end of `text`, under names
  // that `temporaries` counts.
  ExpressionPrinter(const lower::LoopProgram& program, const lower::Statement& statement,
                    const ir::Facts& facts, std::string indent, std::string& text,
                    int& temporaries);

  // One operand: a name, a call, or something in brackets.
  std::string Print(const ir::Expr& expr);
  // The same, where it is to be written more than once.
  std::string Name(const ir::Expr& expr);

  ir::Type TypeOf(const ir::Expr& expr) const;

 private:
  void CountUses(const ir::Expr& expr);
  std::string Define(const ir::Expr& expr, const std::string& value);
  std::string As(ir::Type type, const ir::Expr& expr);
  std::string Operation(const ir::Expr& expr);
  std::string Conversion(const ir::Expr& cast);
  std::string OnFloats(const ir::Expr& expr);
  std::string OnIntegers(const ir::Expr& expr, ir::Type type);
  std::string Division(const ir::Expr& expr, ir::Type type);
  std::string Shift(const ir::Expr& expr, ir::Type type);

  const lower::LoopProgram& program_;
  const ir::Facts& facts_;
  const std::string indent_;
  std::string& text_;
  int& temporaries_;
  absl::flat_hash_map<ir::Expr, int> uses_;
  absl::flat_hash_map<ir::Expr, std::string> names_;
};

}  // namespace hone::emit
