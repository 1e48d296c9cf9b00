#include "core/emit/gpu/source.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/emit/gpu/dialect.h"
#include "core/emit/gpu/expressions.h"
#include "core/emit/gpu/instructions.h"

namespace hone::emit {
namespace {

using absl::Substitute;
using ir::Expr;
using lower::Block;
using lower::Scope;
using lower::Statement;
using Kind = Statement::Kind;

class KernelPrinter {
 public:
  KernelPrinter(const lower::LoopProgram& program, const target::Target& target,
                const lower::Grid& grid, const Block& code)
      : program_(program), isa_(target.isa), grid_(grid), code_(code), facts_(grid.facts()) {
    std::vector<const Block*> path;
    FindUses(code, path);
  }

  std::string Print(Launch& launch, std::set<int>& tables) && {
    const Dialect& dialect = DialectOf(isa_);
    std::vector<std::string> parameters;
    const auto add_parameter = [&](const std::string& type, const std::string& name) {
      parameters.push_back(Substitute(dialect.parameter, type, name));
      text_ += Substitute(dialect.address, type, name);
    };
    for (const auto& [id, use] : uses_) {
      const lower::Buffer& buffer = program_.buffers[id];
      if (buffer.scope == Scope::kTable) {
        tables.insert(id);
      } else if (buffer.scope == Scope::kBlock) {
        text_ += Substitute(dialect.shared, StoredType(buffer.type), BufferName(id),
                            buffer.elements(), buffer.offset);
      } else if (buffer.is_private()) {
        privates_[use.path.back()].push_back(id);
      } else {
        launch.buffers.push_back(id);
        add_parameter((use.written ? "" : "const ") + StoredType(buffer.type), BufferName(id));
      }
    }
    if (!program_.checks.empty()) add_parameter("int", "failed");
    for (int id = 0; id < launch.size_count; ++id) {
      parameters.push_back(absl::StrCat("i64 size", id));
      Line(Substitute("const i32 $0 = (i32)size$1;", DimensionName(id), id));
    }
    for (const auto& [variable, level, stride, extent] : grid_.coordinates) {
      const bool of_threads = level == schedule::Level::kThread;
      const bool wraps = stride * extent < (of_threads ? grid_.threads : grid_.blocks);
      Line(Substitute("const i32 $0 = (u32)$1 / $2$3;", VariableName(variable),
                      of_threads ? "THREAD" : "BLOCK", stride,
                      wraps ? absl::StrCat(" % ", extent) : ""));
    }
    if (!PrintVersions(code_, [&] { Statements(code_); })) Statements(code_);
    return absl::StrCat(
        "\n",
        Substitute(dialect.kernel, launch.name, launch.threads, absl::StrJoin(parameters, ", ")),
        " {\n", text_, "}\n");
  }

 private:
  struct Use {
    std::vector<const Block*> path;  // The blocks that hold every use, outermost first.
    bool written = false;
  };

  void FindUses(const Block& block, std::vector<const Block*>& path) {
    path.push_back(&block);
    for (const Statement& statement : block) {
      has_groups_ |= statement.kind == Kind::kGroupMultiply;
      lower::VisitBuffers(statement, [&](int id, bool writes) {
        Use& use = uses_.try_emplace(id, Use{path}).first->second;
        use.path.erase(std::ranges::mismatch(use.path, path).in1, use.path.end());
        use.written |= writes;
      });
      FindUses(statement.body, path);
      FindUses(statement.otherwise, path);
    }
    path.pop_back();
  }

  // A caller's tensors need not be aligned. Tests at each copy would keep the compiler from sharing
  // loads and from starting them together, so `block` has a version for either case. It returns
  // false where that is not done: a loop over tiles would take twice as long to compile, and PoCL
  // could not be trusted with barriers in the two branches. The statements inside are then tried.
  bool PrintVersions(std::span<const Statement> block, absl::FunctionRef<void()> print) {
    if (aligned_.has_value()) return false;
    std::set<std::string> tests;
    bool is_refused = false;
    lower::Visit(block, [&](const Statement& statement) {
      is_refused |= (statement.kind == Kind::kFor || isa_ == target::Isa::kOpenCl) &&
                    lower::HasBarrier(statement);
      for (std::string& test : AlignmentTests(statement)) tests.insert(std::move(test));
    });
    if (tests.empty() || is_refused) return false;
    aligned_ = true;
    Braced(Substitute("if ($0)", absl::StrJoin(tests, " && ")), print);
    aligned_ = false;
    Braced("else", print);
    aligned_.reset();
    return true;
  }

  std::vector<std::string> AlignmentTests(const Statement& copy) const {
    std::vector<std::string> tests;
    if ((copy.kind != Kind::kCopy && copy.kind != Kind::kAsyncCopy) || copy.lanes == 1)
      return tests;
    for (int id : {copy.id, copy.value->id}) {
      if (program_.buffers[id].scope == Scope::kArgument)
        tests.push_back(Substitute("(u64)$0 % $1 == 0", BufferName(id),
                                   copy.lanes * ir::Bytes(copy.value->type)));
    }
    return tests;
  }

  void Line(const std::string& line) { absl::StrAppend(&text_, indent_, line, "\n"); }

  // PoCL miscompiles a loop with a barrier in it that starts or ends with a test of the thread.
  void Fence(bool has_barrier) {
    if (has_barrier && isa_ == target::Isa::kOpenCl) Line("barrier_on_cpu();");
  }

  void Braced(const std::string& head, absl::FunctionRef<void()> print) {
    Line(head + " {");
    indent_ += "  ";
    print();
    indent_.resize(indent_.size() - 2);
    Line("}");
  }

  void Nested(const std::string& head, const Block& body) {
    const bool has_barrier = std::ranges::any_of(body, lower::HasBarrier);
    Braced(head, [&] {
      Fence(has_barrier);
      Statements(body);
      Fence(has_barrier);
    });
  }

  // A private buffer is defined as far in as it can be, so that it is not live around a loop.
  void Statements(const Block& block) {
    for (int id : privates_[&block]) {
      const lower::Buffer& buffer = program_.buffers[id];
      Line(Substitute("$0$1 $2[$3] __attribute__((aligned(16)));", buffer.cold ? "volatile " : "",
                      StoredType(buffer.type), BufferName(id), buffer.elements()));
    }
    for (const Statement& statement : block) {
      const auto print = [&] {
        ExpressionPrinter printer(program_, statement, facts_, indent_, text_, temporaries_);
        Print(statement, printer);
      };
      const bool is_fenced = statement.kind != Kind::kBarrier && lower::HasBarrier(statement);
      Fence(is_fenced);
      if (!PrintVersions({&statement, 1}, print)) print();
      Fence(is_fenced);
    }
  }

  void Print(const Statement& statement, ExpressionPrinter& printer) {
    const auto element = [&] {
      return Substitute("$0[$1]", BufferName(statement.id), printer.Print(statement.index));
    };
    const auto address = [&](const Expr& load) {
      return Substitute("$0 + $1", BufferName(load->id), printer.Print(load[0]));
    };
    switch (statement.kind) {
      case Kind::kFor:
        return Loop(statement, printer);
      case Kind::kIf:
        Nested(Substitute("if ($0)", printer.Print(statement.value)), statement.body);
        if (!statement.otherwise.empty()) Nested("else", statement.otherwise);
        return;
      case Kind::kStore:
        return Line(Substitute("$0 = $1;", element(), printer.Print(statement.value)));
      case Kind::kBarrier:
        // A group's instruction reads shared memory by another way than threads write it.
        if (has_groups_) Line(R"(asm volatile("fence.proxy.async.shared::cta;" ::: "memory");)");
        return Line("barrier_all();");
      case Kind::kCopy:
      case Kind::kAsyncCopy:
        return Copy(statement, printer);
      case Kind::kCommit:
        return Line(R"(asm volatile("cp.async.commit_group;" ::: "memory");)");
      case Kind::kWait:
        return Line(Substitute(R"(asm volatile("cp.async.wait_group $0;" ::: "memory");)",
                               statement.lanes));
      case Kind::kExchange:
        return Line(Substitute("$0 = exchange($1, $2);", element(), printer.Print(statement.value),
                               printer.Print(statement.mask)));
      case Kind::kLoadMatrix:
      case Kind::kLoadTransposed:
        return Line(PrintLoadMatrix(
            statement,
            Substitute("($0 + $1)", BufferName(statement.id), printer.Name(statement.index)),
            address(statement.value)));
      case Kind::kMultiply:
        for (const std::string& line :
             PrintMultiply(program_, statement, printer.Name(statement.index)))
          Line(line);
        return;
      case Kind::kGroupMultiply:
        return Line(PrintGroupMultiply(program_, statement, printer.Name(statement.index),
                                       {address(statement.value), address(statement.mask)}));
      case Kind::kGroupWait:
        return Line(PrintGroupWait(program_, statement));
      case Kind::kPrefetch:
      case Kind::kPreload:
        return;
    }
  }

  void Loop(const Statement& loop, ExpressionPrinter& printer) {
    const std::string extent = printer.Name(loop.value);
    facts_.Bind(loop.id, facts_.Bounds(loop.value).max);
    // Each copy of a barrier is slow for OpenCL to compile.
    const bool unrolls = loop.loop == schedule::LoopKind::kUnrolled &&
                         (isa_ == target::Isa::kCuda || !lower::HasBarrier(loop));
    Line(unrolls ? "#pragma unroll" : "#pragma unroll 1");
    Nested(Substitute("for ($0 $1 = 0; $1 < $2; ++$1)",
                      StoredType(printer.TypeOf(ir::Variable(loop.id) + 1)), VariableName(loop.id),
                      extent),
           loop.body);
  }

  void Copy(const Statement& copy, ExpressionPrinter& printer) {
    const Expr& load = copy.value;
    const int bytes = copy.lanes * ir::Bytes(load->type);
    const std::string condition = printer.Name(load[1]);
    const std::string to = Substitute("($0 + $1)", BufferName(copy.id), printer.Name(copy.index));
    const std::string from = Substitute("($0 + $1)", BufferName(load->id), printer.Name(load[0]));
    // Unrolled, it keeps registers from having addresses; rolled, it is out of a hot loop's way.
    const std::string one_by_one = Substitute(
        ir::IsTrue(load[1])
            ? "_Pragma(\"$0\") for (int n = 0; n < $1; ++n) $2[n] = $3[n];"
            : "_Pragma(\"$0\") for (int n = 0; n < $1; ++n) $2[n] = $4 ? $3[n] : 0;",
        copy.kind == Kind::kAsyncCopy ? "unroll 1" : "unroll", copy.lanes, to, from, condition);
    if ((copy.kind == Kind::kCopy && copy.lanes == 1) ||
        (aligned_ != true && !AlignmentTests(copy).empty()))
      return Line(one_by_one);
    const std::string whole = copy.kind == Kind::kAsyncCopy
                                  ? PrintAsyncCopy(to, from, condition, bytes)
                                  : Substitute("*($0w$1*)$2 = *(const $3w$1*)$4;", SpaceOf(copy.id),
                                               bytes, to, SpaceOf(load->id), from);
    if (copy.kind == Kind::kAsyncCopy || ir::IsTrue(load[1])) return Line(whole);
    Line(Substitute("if ($0) $1", condition, whole));
    Line(Substitute("else { $0 }", one_by_one));
  }

  const char* SpaceOf(int id) const {
    const lower::Buffer& buffer = program_.buffers[id];
    return buffer.is_private() ? "" : buffer.scope == Scope::kBlock ? "SHARED " : "GLOBAL ";
  }

  const lower::LoopProgram& program_;
  const target::Isa isa_;
  const lower::Grid& grid_;
  const Block& code_;
  ir::Facts facts_;  // The range of each variable, and no more: some operands are worked out early.
  std::map<int, Use> uses_;
  absl::flat_hash_map<const Block*, std::vector<int>> privates_;
  std::string text_;
  std::string indent_ = "  ";
  int temporaries_ = 0;
  bool has_groups_ = false;
  std::optional<bool> aligned_;  // Whether the caller's tensors are, where that is known.
};

std::string PrintTable(int id, const lower::Buffer& table) {
  const auto print = [](std::string* text, const Expr& element) {
    *text += PrintConstant(element);
  };
  return Substitute("TABLE $0 $1[] = {$2};\n", StoredType(table.type), BufferName(id),
                    absl::StrJoin(table.table, ", ", print));
}

}  // namespace

DeviceCode EmitDeviceCode(const lower::LoopProgram& program, const target::Target& target) {
  DeviceCode code = EmitDeviceKernels(program, target, "");
  code.source.insert(0, DevicePrelude(target));
  return code;
}

std::string DevicePrelude(const target::Target& target) {
  return absl::StrCat(DialectOf(target.isa).prelude, kSharedPrelude);
}

DeviceCode EmitDeviceKernels(const lower::LoopProgram& program, const target::Target& target,
                             const std::string& prefix) {
  DeviceCode code;
  std::string kernels;
  std::set<int> tables;
  for (size_t n = 0; n < program.grids.size(); ++n) {
    const lower::Grid& grid = program.grids[n];
    const bool prepares = n < program.prepare.size();
    Launch& launch = (prepares ? code.prepare : code.run)
                         .emplace_back(Launch{absl::StrCat(prefix, "launch", n), grid.blocks,
                                              static_cast<int>(grid.threads),
                                              static_cast<int>(grid.shared_bytes)});
    launch.needed_blocks = grid.needed_blocks;
    if (!prepares) launch.size_count = static_cast<int>(program.dimensions.size());
    const Block& block = prepares ? program.prepare[n] : program.run[n - program.prepare.size()];
    kernels += KernelPrinter(program, target, grid, block).Print(launch, tables);
  }
  for (int id : tables) {
    if (!prefix.empty()) {
      code.source += Substitute("#define $0 $1$0\n", BufferName(id), prefix);
      kernels += Substitute("#undef $0\n", BufferName(id));
    }
    code.source += PrintTable(id, program.buffers[id]);
  }
  code.source += kernels;
  return code;
}

}  // namespace hone::emit
