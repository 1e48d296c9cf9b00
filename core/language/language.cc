#include "core/language/language.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "core/ir/printer.h"
#include "core/ir/sizes.h"
#include "core/language/dimensions.h"
#include "core/language/parser.h"
#include "core/language/shapes.h"
#include "core/language/source.h"
#include "core/language/stage_builder.h"
#include "core/language/translator.h"

namespace hone::language {
namespace {

using ir::Expr;
using ir::Role;

const KernelSyntax& ChooseKernel(const SourceFile& file, const std::string& name) {
  if (name.empty() && file.kernels.size() == 1) return file.kernels[0];
  const auto found = std::ranges::find(file.kernels, name, &KernelSyntax::name);
  if (found != file.kernels.end()) return *found;
  const std::string names =
      absl::StrJoin(absl::MakeSpan(file.kernels).subspan(0, 64), ", ",
                    [](std::string* text, const KernelSyntax& kernel) { *text += kernel.name; });
  if (name.empty()) Fail({}, "there are several kernels; choose one with --kernel: %s", names);
  Fail({}, "there is no kernel named %s; the kernels are: %s", name, names);
}

class ProgramBuilder {
 public:
  ProgramBuilder(const KernelSyntax& kernel, const Options& options, Kernel& result)
      : kernel_(kernel), options_(options), result_(result) {
    for (const auto& [name, value] : result.dimensions) names_.dimensions[name] = value;
    for (int id = 0; const auto& [name, range] : program_.dimensions)
      names_.dimensions[name] = ir::Open(id++, range.min, range.max);
  }

  void Build() && {
    program_.name = kernel_.name;
    for (const Parameter& parameter : kernel_.parameters) AddParameter(parameter);
    for (const Statement& statement : kernel_.statements) {
      if (statement.role == Role::kOutput) {
        AddOutput(statement);
        continue;
      }
      Declare(statement.name);
      const int id = statement.role == Role::kTable ? AddTable(statement) : AddLet(statement);
      names_.tensors[statement.name] = id;
    }
    for (const Parameter& parameter : kernel_.parameters) {
      const int id = names_.tensors[parameter.name];
      if (id == Names::kNotYet)
        Fail(parameter.name, "the output %s is never defined", parameter.name);
      program_.parameters.push_back(id);
    }
    CheckReadable();
  }

 private:
  struct Output {
    ir::Type type;
    std::vector<Expr> extents;
  };

  void Declare(std::string_view name) {
    if (names_.tensors.emplace(name, Names::kNotYet).second) return;
    if (outputs_.contains(name)) Fail(name, "there is already an output named %s", name);
    Fail(name, "there is already a tensor named %s", name);
  }

  Expr Extent(const Syntax& syntax, std::string_view tensor) {
    return OwnExtent(syntax, tensor, translator_.Extent(syntax), program_.dimensions);
  }

  static ir::Stage DataStage(std::string_view name, Role role, ir::Type type,
                             const std::vector<Expr>& shape) {
    ir::Stage stage{std::string(name), role, {type}};
    for (const Expr& extent : shape)
      stage.axes.push_back({absl::StrFormat("d%d", stage.rank()), extent});
    return stage;
  }

  void AddParameter(const Parameter& parameter) {
    const auto& [name, role, type, syntax] = parameter;
    Declare(name);
    std::vector<Expr> shape;
    shape.reserve(syntax.size());
    for (const Syntax* extent : syntax) {
      shape.push_back(Extent(*extent, name));
      if (role == Role::kConstantInput && HasDimension(shape.back()))
        Fail(extent->text, "%s is const, so its extent `%s` cannot have an open dimension", name,
             Excerpt(extent->text));
    }
    if (role == Role::kOutput) {
      outputs_[name] = {type, std::move(shape)};
      return;
    }
    const auto given = options_.inputs.find(std::string(name));
    if (given != options_.inputs.end())
      CheckGivenShape(parameter, shape, given->second.shape, result_);
    names_.tensors[name] = stages_.Add(DataStage(name, role, type, shape), name);
  }

  void CheckReadable() const {
    const std::vector<int> unreadable = Unreadable(program_);
    if (unreadable.empty()) return;
    const std::string& name = program_.dimensions[unreadable[0]].name;
    Fail(*std::ranges::find(kernel_.dimensions, name),
         "%s cannot be open, since a call could not read it from the shapes: an input or an output "
         "needs an extent such as `%s` or `2 * %s + 1`",
         name, name, name);
  }

  int AddTable(const Statement& table) {
    ir::Stage stage =
        DataStage(table.name, Role::kTable, table.type, {std::from_range, table.shape});
    absl::flat_hash_set<Expr> distinct;  // Equal entries share a node.
    for (const Syntax* entry : table.entries) {
      const Expr value = translator_.Stored(*entry, table.name, table.type);
      if (value->op != ir::Op::kConstant) Fail(entry->text, "a table's entries must be constants");
      stage.table.push_back(*distinct.insert(value).first);
    }
    return stages_.Add(std::move(stage), table.name);
  }

  int AddLet(const Statement& let) {
    std::vector<Expr> extents;
    extents.reserve(let.bindings.size());
    for (const Syntax* binding : let.bindings)
      extents.push_back(Extent(*binding->args[0], let.name));
    return stages_.Define(let, extents, translator_.Stored(*let.value, let.name, std::nullopt));
  }

  void AddOutput(const Statement& statement) {
    const std::string_view name = statement.name;
    const auto found = outputs_.find(name);
    if (found == outputs_.end())
      Fail(name, "%s is not an output; define a new tensor with `let`", name);
    if (names_.tensors[name] != Names::kNotYet) Fail(name, "the output %s is defined twice", name);
    const auto& [type, extents] = found->second;
    if (statement.bindings.size() != extents.size())
      Fail(name, "%s has rank %d, but is defined with rank %d", name, extents.size(),
           statement.bindings.size());
    for (size_t n = 0; n < extents.size(); ++n) {
      const Syntax& binding = *statement.bindings[n];
      if (!binding.args.empty() && Extent(*binding.args[0], name) != extents[n])
        Fail(binding.text, "this axis of %s has extent %s, and must be defined in full", name,
             PrintSize(extents[n], program_.dimensions));
    }
    const int id =
        stages_.Define(statement, extents, translator_.Stored(*statement.value, name, type));
    names_.tensors[name] = id;
  }

  const KernelSyntax& kernel_;
  const Options& options_;
  Kernel& result_;
  ir::Program& program_ = result_.program;
  Names names_;
  absl::flat_hash_map<std::string_view, Output> outputs_;
  Translator translator_{names_, program_};
  StageBuilder stages_{translator_.notes(), program_};
};

}  // namespace

absl::StatusOr<Kernel> Compile(std::string_view source, const Options& options) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  try {
    if (source.size() > kMaxSourceBytes)
      Fail({}, "the source has %d bytes, but the most is %d", source.size(), kMaxSourceBytes);
    const SourceFile file = Parse(source);
    const KernelSyntax& kernel = ChooseKernel(file, options.kernel);
    Kernel result = ResolveDimensions(kernel, options);
    ProgramBuilder(kernel, options, result).Build();
    return result;
  } catch (const SourceError& error) {
    return absl::InvalidArgumentError(Describe(error, source, options.file_name));
  }
}

}  // namespace hone::language
