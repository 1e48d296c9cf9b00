#include "tests/compiler/random_kernel.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/ir/type.h"
#include "tests/compiler/picker.h"

namespace hone {
namespace {

using absl::StrCat;
using absl::StrFormat;
using ir::Type;
using Text = std::string;

// Points in a stage's domain, those of its reductions included.
constexpr int64_t kContractionPoints = 40'000;
constexpr int64_t kOtherPoints = 4'000;

// An index, or any text whose value is in [0, extent).
struct Index {
  Text text;
  Extent extent;
};
using Indices = std::vector<Index>;

struct Declaration {
  Text name;
  Type type;
  std::vector<Extent> shape;
};

int64_t Points(const Indices& indices) {
  int64_t points = 1;
  for (const Index& index : indices) points *= index.extent.most;
  return points;
}

Indices operator+(Indices a, const Indices& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Text Joined(const Indices& indices, bool bounds = false) {
  return absl::StrJoin(indices, ", ", [&](Text* text, const Index& index) {
    *text += bounds ? StrCat(index.text, " < ", index.extent.text) : index.text;
  });
}

Text Declared(const Declaration& tensor, bool constant = false) {
  return StrFormat("%s: %s%s[%s]", tensor.name, constant ? "const " : "", Name(tensor.type),
                   absl::StrJoin(tensor.shape, ", ",
                                 [](Text* text, const Extent& extent) { *text += extent.text; }));
}

Text Cast(Type to, const Text& value) { return StrFormat("%s(%s)", Name(to), value); }

// Makes up an input whenever an expression wants one, so that every read fits.
class KernelGenerator : public Picker {
 public:
  using Picker::Picker;

  Text Kernel() {
    const int count = Pick({1, 1, 2, 2, 3, 4});
    for (int n = 0; n < count; ++n) AddStage(/*output=*/n + 1 == count || Chance(20));
    return Finish(StrCat("kernel random(", absl::StrJoin(inputs_, ", "), ") -> (",
                         absl::StrJoin(outputs_, ", "), ") {\n", body_, "}\n"));
  }

 private:
  int64_t Below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  bool Chance(int percent) { return Below(100) < percent; }
  Text Word(std::initializer_list<const char*> choices) { return Pick(choices); }

  Type AnyType() { return Chance(45) ? Type::kF32 : static_cast<Type>(Below(ir::kTypes.size())); }
  Type NumberType() { return Chance(55) ? Type::kF32 : static_cast<Type>(1 + Below(12)); }
  Type IntegerType() { return static_cast<Type>(1 + Below(8)); }

  Index NewIndex(int64_t most, bool reduces = false) {
    int64_t extent = reduces && most >= 1000 && Chance(40)
                         ? 1000 + Below(std::min<int64_t>(most, 3000) - 999)
                         : 0;
    while (extent == 0 || extent > std::max<int64_t>(most, 1))
      extent = Pick({1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 24, 31, 32, 33, 47, 64, 65, 97});
    return {StrCat(reduces ? "r" : "i", names_++), UpTo(extent)};
  }

  Indices NewIndices(int count, int64_t points) {
    Indices indices;
    for (int n = 0; n < count; ++n) indices.push_back(NewIndex(points / Points(indices)));
    return Shuffled(indices);
  }

  Indices Shuffled(Indices indices) {
    for (size_t n = indices.size(); n > 1; --n) std::swap(indices[n - 1], indices[Below(n)]);
    return indices;
  }

  Indices SomeOf(Indices indices) {
    std::erase_if(indices, [&](const Index&) { return Chance(25); });
    if (indices.size() > 5) indices.erase(indices.begin(), indices.end() - 5);
    return Chance(25) ? Shuffled(indices) : indices;
  }

  Index OneOf(const Indices& scope) {
    return scope.empty() ? Index{"0", 1} : scope[Below(scope.size())];
  }

  // Reads a new input that is just large enough.
  Text Input(Type type, const Indices& at) {
    Declaration& tensor = tensors_.emplace_back(Declaration{StrCat("X", inputs_.size()), type});
    for (const Index& index : at) tensor.shape.push_back(index.extent);
    inputs_.push_back(Declared(tensor, Chance(25)));
    return StrCat(tensor.name, "[", Joined(at), "]");
  }

  // An input that nothing else reads, so that its values can suit this use.
  Text PrivateInput(Type type, const Indices& at) {
    Text read = Input(type, at);
    tensors_.pop_back();
    return read;
  }

  Text IndexInto(const Extent& extent, const Indices& scope) {
    for (const Index& index : Shuffled(scope)) {
      if (index.extent == extent && Chance(90)) return index.text;
    }
    const auto& [name, own] = OneOf(scope);
    const Text last = (extent + -1).text;
    if (own.most <= extent.least)
      return Chance(70) ? StrCat(name, " + ", Below(extent.least - own.most + 1))
                        : StrCat(last, " - ", name);
    switch (Below(4)) {
      case 0:
        return StrCat(name, " / ", (own.most + extent.least - 1) / extent.least);
      case 1:
        return StrFormat("min(max(%s - 1, 0), %s)", name, last);
      case 2:
        return StrFormat("(%s * 3 - %s) %% %s", name, OneOf(scope).text, extent.text);
      default:
        return StrCat(name, " % ", extent.text);
    }
  }

  Text ReadOf(const Declaration& tensor, Type type, const Indices& scope) {
    std::vector<Text> at;
    at.reserve(tensor.shape.size());
    for (const Extent& extent : tensor.shape) at.push_back(IndexInto(extent, scope));
    const bool padded = !at.empty() && Chance(10);
    if (padded) at[Below(at.size())] += Word({" - 1", " + 2", " * 2"});
    Text read = StrCat(tensor.name, "[", absl::StrJoin(at, ", "), "]");
    if (padded) read = StrCat("pad(", read, ", ", Literal(tensor.type), ")");
    return tensor.type == type ? read : Cast(type, read);
  }

  Text Literal(Type type) {
    if (type == Type::kBool) return Word({"true", "false"});
    if (IsFloat(type)) return Word({"0", "1", "2", "0.5", "-1.5", "0.1", "3", "-0.25", "10"});
    return IsSigned(type) ? Word({"0", "1", "2", "3", "-1", "-7", "8", "100", "-128"})
                          : Word({"0", "1", "2", "3", "4", "7", "15", "33", "255"});
  }

  Text Leaf(Type type, const Indices& scope) {
    const int64_t kind = Below(20);
    if (kind < 6 && !tensors_.empty())
      return ReadOf(Declaration(tensors_[Below(tensors_.size())]), type, scope);
    if (kind == 6) return Cast(type, OneOf(scope).text);
    Indices at = SomeOf(scope);
    if (at.empty() || kind > 12) return Input(type, at);
    Index& index = at[Below(at.size())];
    const Index plain = index;
    const int64_t step = 2 + Below(3);
    if (kind == 7) index = {StrCat(plain.text, " / ", step), (plain.extent + -1) / step + 1};
    if (kind == 8) index = {StrCat(plain.text, " * ", step, " + 1"), plain.extent * step};
    if (kind == 9) {  // A gather.
      index = {PrivateInput(IntegerType(), SomeOf(scope)), UpTo(1 + Below(20))};
    } else if (kind == 10) {
      index.text += " - 1";
      return StrFormat("(%s > 0 ? %s : %s)", plain.text, Input(type, at),
                       Cast(type, Literal(type)));
    } else if (kind == 11) {
      std::vector<Text> entries(std::min<int64_t>(plain.extent.most, 9));
      for (Text& entry : entries) entry = Literal(type);
      const Text name = StrCat("Table", names_++);
      body_ += StrFormat("  let %s = %s[%s]\n", name, Name(type), absl::StrJoin(entries, ", "));
      return StrFormat("%s[%s %% %d]", name, plain.text, entries.size());
    }
    return Input(type, at);
  }

  Text Condition(const Indices& scope, int depth) {
    const Text compare = Word({" < ", " <= ", " > ", " >= ", " == ", " != "});
    switch (Below(depth > 0 ? 6 : 3)) {
      case 0:
        return StrCat("(", OneOf(scope).text, compare, OneOf(scope).text, " + ", Below(3), ")");
      case 1:
        return StrCat("(", OneOf(scope).text, " % 3", compare, "1)");
      case 3:
        return StrCat("(", Value(Type::kBool, scope, depth - 1),
                      Word({" && ", " || ", " & ", " | ", " ^ ", " == "}),
                      Value(Type::kBool, scope, depth - 1), ")");
      case 4:
        return StrCat("!", Value(Type::kBool, scope, depth - 1));
      default: {
        const Type type = NumberType();
        return StrCat("(", Value(type, scope, depth - 1), compare, Operand(type, scope, depth - 1),
                      ")");
      }
    }
  }

  Text Operand(Type type, const Indices& scope, int depth) {
    return Chance(30) ? Literal(type) : Value(type, scope, depth);
  }

  Text Function(Type type, const Indices& scope, int depth) {
    const Text value = Value(type, scope, depth);
    if (!IsFloat(type) || Chance(20)) return StrCat(Word({"abs(", "-("}), value, ")");
    if (Chance(25)) return StrCat(Word({"log", "sqrt"}), "(abs(", value, ") + 0.125)");
    if (Chance(10)) return StrCat("pow(abs(", value, "), ", Operand(type, scope, 0), ")");
    if (Chance(30)) return StrCat(Word({"floor", "ceil", "round"}), "(", value, " * 8)");
    return StrCat(Word({"exp", "erf", "tanh", "sin", "cos"}), "(", value, ")");
  }

  Text Reduction(Type type, const Indices& scope, int depth) {
    const Index index = NewIndex(kOtherPoints / Points(scope), /*reduces=*/true);
    Indices inner = scope + Indices{index};
    Text axes = Joined({index}, /*bounds=*/true);
    Text driven;  // A read that limits a length from the data.
    if (const int64_t kind = Below(10); kind < 2) {
      axes = StrFormat("%s < min(%s + %d, %s)", index.text, OneOf(scope).text, Below(2),
                       index.extent.text);
    } else if (kind == 2) {
      axes = StrFormat("%s < min(i64(%s), %s)", index.text, PrivateInput(Type::kI32, SomeOf(scope)),
                       index.extent.text);
    } else if (kind == 3 && index.extent.most < 100) {
      axes = StrCat(index.text, " < ", PrivateInput(IntegerType(), SomeOf(scope)));
      driven = Input(type, SomeOf(scope) + Indices{index});
    }
    if (driven.empty() && type != Type::kBool && Chance(15))
      return Cast(type, StrCat(Word({"argmax[", "argmin["}), axes, "](",
                               Value(NumberType(), inner, depth), ")"));
    if (Chance(25)) {
      const Index second = NewIndex(kOtherPoints / Points(inner), /*reduces=*/true);
      Text bound = second.extent.text;
      if (Chance(25)) bound = StrFormat("min(%s, %s)", OneOf(inner).text, bound);
      if (Chance(25))
        bound = StrFormat("min(i64(%s), %s)", PrivateInput(Type::kI32, SomeOf(inner)), bound);
      // A read limits the first bound only if it is sure to be reached.
      if (!driven.empty()) bound = second.extent.text;
      absl::StrAppend(&axes, ", ", second.text, " < ", bound);
      inner.push_back(second);
    }
    Text term = Value(type, inner, depth);
    if (!driven.empty()) term = StrCat("max(", driven, ", ", term, ")");
    const Text fold = type == Type::kBool
                          ? Word({"max", "min"})
                          : Word({"sum", "sum", "sum", "sum", "max", "min", "prod"});
    return StrCat(fold, "[", axes, "](", term, ")");
  }

  // Text of exactly `type`, which needs no parentheses as an operand.
  Text Value(Type type, const Indices& scope, int depth) {
    if (depth <= 0) return Leaf(type, scope);
    const int64_t kind = Below(20);
    if (kind < 3) return Reduction(type, scope, depth - 1);
    if (kind < 5) return Cast(type, Value(AnyType(), scope, depth - 1));
    if (kind < 7)
      return StrCat("(", Condition(scope, depth - 1), " ? ", Value(type, scope, depth - 1), " : ",
                    Operand(type, scope, depth - 1), ")");
    if (type == Type::kBool) return Condition(scope, depth);
    if (kind < 11) return Function(type, scope, depth - 1);
    const Text left = Value(type, scope, depth - 1);
    const Text right = Operand(type, scope, static_cast<int>(Below(depth)));
    if (kind < 13) return StrCat(Word({"max(", "min("}), left, ", ", right, ")");
    const Text symbol = IsFloat(type) || Chance(40) ? Word({"+", "+", "-", "*", "*", "/"})
                                                    : Word({"/", "%", "&", "|", "^", "<<", ">>"});
    return StrCat("(", left, " ", symbol, " ", right, ")");
  }

  Text Factor(Type type, const Indices& at) {
    if (!stages_.empty() && Chance(30)) return ReadOf(stages_.back(), type, at);
    const Indices order = Chance(40) ? Shuffled(at) : at;
    if (Chance(85)) return Input(type, order);
    return Cast(type, Input(IsFloat(type) ? Pick({Type::kF16, Type::kBF16, Type::kI8})
                                          : Pick({Type::kU8, Type::kI8}),
                            order));
  }

  // Each of `axes` belongs to one operand, or as a batch to both.
  Text Contraction(Type type, const Indices& axes) {
    Indices reduced = {NewIndex(kContractionPoints / Points(axes), /*reduces=*/true)};
    if (Chance(15)) reduced.push_back(NewIndex(kContractionPoints / Points(axes + reduced), true));
    Indices left;
    Indices right;
    Indices columns;
    for (size_t n = 0; n < axes.size(); ++n) {
      const size_t from_end = axes.size() - n;
      if (from_end > 1) left.push_back(axes[n]);
      if (from_end > 2 && Chance(60)) right.push_back(axes[n]);
      if (from_end == 1) columns.push_back(axes[n]);
    }
    const auto factor = [&](const Indices& at) {
      return type == Type::kI32
                 ? Cast(type, Input(Pick({Type::kU8, Type::kI8, Type::kI16}), Shuffled(at)))
                 : Factor(type, at);
    };
    const Text a = factor(left + reduced);
    const Text b = factor(right + reduced + columns);
    const Text bounds = Joined(reduced, /*bounds=*/true);
    if (Chance(10)) return StrFormat("%s[%s](%s + %s)", Word({"min", "max"}), bounds, a, b);
    if (Chance(10)) return StrFormat("sum[%s]((%s - %s) * (%s - %s))", bounds, a, b, a, b);
    return StrFormat("sum[%s](%s * %s)", bounds, a, b);
  }

  // The last one or two of `axes` slide; the one before them, if any, picks the filter.
  Text Window(Type type, const Indices& axes) {
    const size_t sliding = axes.size() - std::min<size_t>(axes.size(), 1 + Below(2));
    const bool filtered = Chance(65);
    const bool padded = Chance(65);
    Indices at(axes.begin(), axes.begin() + sliding);
    Indices filter;
    Indices taps;
    if (filtered && !at.empty()) {
      filter = {at.back()};
      if (Chance(70)) taps = {at.back() = NewIndex(9, /*reduces=*/true)};
    }
    for (size_t n = sliding; n < axes.size(); ++n) {
      const Index& tap = taps.emplace_back(NewIndex(4, /*reduces=*/true));
      const int64_t stride = Pick({1, 1, 2});
      const int64_t dilation = Pick({1, 1, 1, 2});
      const Extent reach =
          axes[n].extent * stride + ((tap.extent.most - 1) * dilation + 1 - stride);
      const int64_t border = padded ? Below(std::min<int64_t>(3, (reach.least + 1) / 2)) : 0;
      at.push_back(
          {StrFormat("%s * %d + %s * %d - %d", axes[n].text, stride, tap.text, dilation, border),
           reach + -2 * border});
    }
    Text term = Input(type, at);
    if (padded) term = StrCat("pad(", term, ", ", filtered ? "0" : Literal(type), ")");
    if (filtered) term += " * " + Input(type, filter + taps);
    return StrCat(filtered ? "sum" : Word({"max", "min", "sum"}), "[", Joined(taps, true), "](",
                  term, ")");
  }

  void AddStage(bool output) {
    const int64_t kind = Below(10);
    const bool contraction = kind < 3;
    const bool window = kind == 3;
    Indices axes;
    if (!stages_.empty() && !contraction && !window && Chance(60)) {
      for (const Extent& extent : stages_.back().shape)
        axes.push_back({StrCat("i", names_++), extent});
      if (!axes.empty() && Chance(20)) axes.erase(axes.begin() + Below(axes.size()));
    } else if (contraction) {
      axes = NewIndices(Pick({1, 2, 2, 2, 2, 3}), Pick({30, 1500, 4000}));
    } else {
      axes = NewIndices(window ? 1 + Below(4) : Pick({0, 1, 1, 2, 2, 2, 3, 4}), Pick({100, 600}));
    }

    Type type = contraction || window ? NumberType() : AnyType();
    if (contraction && Chance(20)) type = Type::kI32;
    Text value = contraction ? Contraction(type, axes)
                 : window    ? Window(type, axes)
                             : Value(type, axes, 1 + Below(3));
    if ((contraction || window) && Chance(50)) {
      value = StrCat(value, " + ", Leaf(type, axes));
      if (Chance(50)) value = StrCat("max(", value, ", 0)");
      if (Chance(20)) value = Cast(type = AnyType(), value);
    }
    if (!stages_.empty() && value.find(stages_.back().name + "[") == Text::npos)
      value = StrCat(value, type == Type::kBool ? " != " : Word({" + ", " - ", " * "}),
                     ReadOf(stages_.back(), type, axes));

    Declaration stage{StrCat(output ? "Y" : "T", stages_.size()), type};
    for (const Index& axis : axes) stage.shape.push_back(axis.extent);
    if (output) outputs_.push_back(Declared(stage));
    body_ += StrCat(output ? "  " : "  let ", stage.name, "[", Joined(axes, !output), "] = ", value,
                    "\n");
    stages_.push_back(stage);
    tensors_.push_back(stage);
  }

  std::vector<Declaration> tensors_;  // All that a leaf may read again.
  std::vector<Declaration> stages_;
  std::vector<Text> inputs_;
  std::vector<Text> outputs_;
  Text body_;
  int names_ = 0;
};

}  // namespace

std::string RandomKernel(std::mt19937_64& random, language::Ranges* ranges) {
  return KernelGenerator(random, ranges).Kernel();
}

}  // namespace hone
