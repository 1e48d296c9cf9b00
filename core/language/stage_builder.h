// Turns drafts into stages: gives each reduction a stage of its own, and settles each read's
// bounds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/ir/program.h"
#include "core/language/scope.h"
#include "core/language/translator.h"

namespace hone::language {

// Every call may throw SourceError.
class StageBuilder {
 public:
  StageBuilder(const DraftNotes& notes, ir::Program& program) : notes_(notes), program_(program) {}

  // Adds the stage that `statement` defines, after those that it needs, and returns its id.
  int Define(const Statement& statement, absl::Span<const ir::Expr> extents, const ir::Expr& draft);

  // Adds a complete stage, whose name is at `place`, and returns its id.
  int Add(ir::Stage stage, std::string_view place);

 private:
  ir::Expr Resolve(const ir::Expr& draft, const Scope& scope);
  ir::Expr ResolveIndex(const ir::Expr& checked, const Scope& scope);
  ir::Expr ResolveExtent(const ir::Expr& reduction, int axis, const Scope& scope);
  ir::Expr Hoist(const ir::Expr& reduction, const Scope& scope);
  void FillReduction(ir::Stage& stage, const ir::Expr& reduction, const ir::Expr& guard,
                     Scope scope);
  int CheckId(const ir::Expr& subject, const DraftNotes::Site& site, std::string message);

  const DraftNotes& notes_;
  ir::Program& program_;
  int64_t witness_budget_ = 1 << 20;

  // Of the statement at hand.
  std::string_view name_;
  absl::flat_hash_map<std::string_view, int> hoisted_counts_;
  absl::flat_hash_map<std::tuple<std::string_view, size_t, std::vector<ir::Expr>>, int> hoisted_;
  absl::flat_hash_map<std::tuple<ir::Expr, int, int>, int> checks_;
};

}  // namespace hone::language
