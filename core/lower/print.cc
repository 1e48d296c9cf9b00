// The loop program as text, for `hone show --as loops`.
#include <array>

#include "absl/strings/str_cat.h"
#include "core/ir/printer.h"
#include "core/lower/loop_program.h"
#include "core/schedule/syntax.h"

namespace hone::lower {
namespace {

constexpr std::array kScopeNames = {"argument", "table", "constant", "shared",
                                    "thread",   "stack", "block"};
constexpr std::array kLoopNames = {"for", "parallel", "vector", "unrolled"};
constexpr std::array kGpuNames = {"barrier",  "copy",           "async copy",  "commit",
                                  "wait",     "exchange",       "load matrix", "load transposed",
                                  "multiply", "group multiply", "group wait"};

std::string PrintGrid(const LoopProgram& program, const Grid& grid) {
  std::string text = absl::StrCat("  launch ", grid.blocks, " blocks of ", grid.threads,
                                  " threads, with ", grid.shared_bytes, " shared bytes:\n");
  for (const auto& [variable, level, stride, extent] :
       absl::MakeSpan(grid.coordinates).subspan(1)) {
    absl::StrAppend(&text, "    ", program.variables[variable], " = ",
                    schedule::kLevelNames[static_cast<int>(level)], " / ", stride, " % ", extent,
                    "\n");
  }
  return text;
}

void PrintBlock(const LoopProgram& program, const Block& block, const std::string& indent,
                std::string& text) {
  const auto print = [&](const ir::Expr& expr) {
    return ir::Print(
        expr, [&](int id) { return program.variables[id]; },
        [&](int id) { return program.buffers[id].name; }, program.dimensions);
  };
  const auto nested = [&](const std::string& head, const Block& body) {
    absl::StrAppend(&text, indent, head, ":\n");
    PrintBlock(program, body, indent + "  ", text);
  };
  for (const Statement& statement : block) {
    const auto element = [&] {
      return absl::StrCat(program.buffers[statement.id].name, "[", print(statement.index), "]");
    };
    switch (statement.kind) {
      case Statement::Kind::kFor:
        nested(absl::StrCat(kLoopNames[static_cast<int>(statement.loop)], " ",
                            program.variables[statement.id], " < ", print(statement.value)),
               statement.body);
        break;
      case Statement::Kind::kIf:
        nested("if " + print(statement.value), statement.body);
        if (!statement.otherwise.empty()) nested("else", statement.otherwise);
        break;
      case Statement::Kind::kStore:
        absl::StrAppend(&text, indent, element(), " = ", print(statement.value),
                        ir::IsTrue(statement.mask) ? "" : " where " + print(statement.mask), "\n");
        break;
      case Statement::Kind::kPreload:
        absl::StrAppend(&text, indent, "preload ", element(), "\n");
        break;
      case Statement::Kind::kPrefetch:
        absl::StrAppend(&text, indent, "prefetch ", element(), "\n");
        break;
      default:
        absl::StrAppend(&text, indent,
                        kGpuNames[static_cast<int>(statement.kind) -
                                  static_cast<int>(Statement::Kind::kBarrier)]);
        if (statement.lanes != 1) absl::StrAppend(&text, " ", statement.lanes);
        if (statement.index.defined()) absl::StrAppend(&text, " to ", element());
        if (statement.value.defined()) absl::StrAppend(&text, " from ", print(statement.value));
        if (statement.mask.defined())
          absl::StrAppend(&text,
                          statement.kind == Statement::Kind::kExchange ? " of thread ^ " : " and ",
                          print(statement.mask));
        text += "\n";
    }
  }
}

}  // namespace

std::string Print(const LoopProgram& program) {
  std::string text;
  for (const Buffer& buffer : program.buffers) {
    if (buffer.scope == Scope::kRegister) continue;
    absl::StrAppend(&text, kScopeNames[static_cast<int>(buffer.scope)], " ", buffer.name, ": ",
                    ir::Print(buffer.type, buffer.shape), "\n");
  }
  size_t launch = 0;
  for (const auto& [name, blocks] :
       {std::pair("create", &program.prepare), {"run", &program.run}}) {
    if (!blocks->empty()) absl::StrAppend(&text, "\n", name, ":\n");
    for (const Block& block : *blocks) {
      if (!program.grids.empty()) text += PrintGrid(program, program.grids[launch++]);
      PrintBlock(program, block, program.grids.empty() ? "  " : "    ", text);
    }
  }
  return text;
}

}  // namespace hone::lower
