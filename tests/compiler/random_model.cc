#include "tests/compiler/random_model.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tests/compiler/picker.h"

namespace hone {
namespace {

// An extent: a number, times some sizes that are open.
struct ModelExtent {
  struct Open {
    std::string text;
    ir::Interval range;
    bool operator==(const Open&) const = default;
  };

  ModelExtent(int64_t value = 1) : fixed(value) {}  // NOLINT(google-explicit-constructor)
  ModelExtent(const std::string& text, ir::Interval range) : open{{text, range}} {}
  bool operator==(const ModelExtent&) const = default;

  friend ModelExtent operator*(ModelExtent a, const ModelExtent& b) {
    a.fixed *= b.fixed;
    a.open.append_range(b.open);
    return a;
  }
  friend ModelExtent operator+(const ModelExtent& a, const ModelExtent& b) {
    if (a.open.empty() && b.open.empty()) return a.fixed + b.fixed;
    return {absl::Substitute("($0 + $1)", a.text(), b.text()),
            {a.least() + b.least(), a.most() + b.most()}};
  }

  std::string text() const {
    std::string product = absl::StrCat(fixed);
    for (const Open& size : open) absl::StrAppend(&product, " * ", size.text);
    return open.empty() ? product : "(" + product + ")";
  }

  int64_t End(int64_t ir::Interval::* end) const {
    int64_t product = fixed;
    for (const Open& size : open) product *= size.range.*end;
    return product;
  }
  int64_t least() const { return End(&ir::Interval::min); }
  int64_t most() const { return End(&ir::Interval::max); }

  int64_t fixed = 1;
  std::vector<Open> open;
};

class ModelWriter : Picker {
 public:
  using Picker::Picker;

  // With no `ranges`, every extent is a number.
  std::string Run(language::Ranges* ranges) {
    Sizes shape(Pick({2, 3, 3, 4}));
    for (ModelExtent& extent : shape) extent = Pick({1, 2, 3, 4, 6, 8});
    if (ranges != nullptr) OpenSome(shape, *ranges);
    values_.push_back(
        Input(ranges != nullptr ? "f32" : Pick({"f32", "f32", "f32", "const f32"}), shape));
    for (int left = 3 + random_() % 12; left > 0; --left) {
      const Value from = Any();
      const auto write =
          Pick({&ModelWriter::Reshape, &ModelWriter::Reshape, &ModelWriter::Transpose,
                &ModelWriter::Slice, &ModelWriter::Pad, &ModelWriter::Concatenate,
                &ModelWriter::Upsample, &ModelWriter::Gather, &ModelWriter::Scale,
                &ModelWriter::Combine, &ModelWriter::Combine, &ModelWriter::Multiply,
                &ModelWriter::Multiply, &ModelWriter::Convolve, &ModelWriter::Normalise,
                &ModelWriter::Accumulate, &ModelWriter::Repeat, &ModelWriter::Attend});
      const Value made = (this->*write)(from, random_() % from.shape.size());
      if (Count(made.shape).most() <= kMostElements) values_.push_back(made);
    }
    std::vector<std::string> outputs;
    for (const Value& value : {values_.back(), Any()}) {
      const std::string name = absl::StrCat("Y", outputs.size());
      outputs.push_back(absl::Substitute("$0: f32[$1]", name, Listed(value.shape)));
      body_ += absl::Substitute("$0 = $1\n", Value{name, value.shape}.At(), value.At());
    }
    return absl::Substitute("kernel model($0) -> ($1) {\n$2}\n", absl::StrJoin(inputs_, ", "),
                            absl::StrJoin(outputs, ", "), body_);
  }

 private:
  using Sizes = std::vector<ModelExtent>;
  using Indices = std::vector<std::string>;
  static constexpr int64_t kMostElements = 3000;

  static std::string Index(int axis) { return absl::StrCat("i", axis); }
  static std::string Listed(const Sizes& shape) {
    return absl::StrJoin(
        shape, ", ", [](std::string* list, const ModelExtent& extent) { *list += extent.text(); });
  }
  static ModelExtent Count(absl::Span<const ModelExtent> shape) {
    return std::ranges::fold_left(shape, ModelExtent(), std::multiplies());
  }

  void OpenSome(Sizes& shape, language::Ranges& ranges) {
    std::vector<int> axes(shape.size());
    std::ranges::iota(axes, 0);
    std::ranges::shuffle(axes, random_);
    axes.resize(std::min(axes.size(), Pick<size_t>({1, 2, 2, 3})));
    for (const int axis : axes) {
      const auto [name, range] =
          Pick<ModelExtent::Open>({{"B", {1, 3}}, {"T", {1, 6}}, {"H", {3, 7}}, {"W", {4, 5}}});
      ranges[name] = range;
      shape[axis] = {name, range};
    }
  }

  struct Value {
    std::string name;
    Sizes shape;

    Indices Own() const {
      Indices own;
      while (own.size() < shape.size()) own.push_back(Index(own.size()));
      return own;
    }
    std::string At(const Indices& indices) const {
      return absl::Substitute("$0[$1]", name, absl::StrJoin(indices, ", "));
    }
    std::string At() const { return At(Own()); }
    std::string At(int axis, const std::string& index) const {
      Indices indices = Own();
      indices[axis] = index;
      return At(indices);
    }
    Sizes With(int axis, const ModelExtent& extent) const {
      Sizes other = shape;
      other[axis] = extent;
      return other;
    }
  };

  Value Any() { return random_() % 3 == 0 ? values_[random_() % values_.size()] : values_.back(); }

  Value Input(const char* type, const Sizes& shape) {
    const std::string name = absl::StrCat("X", inputs_.size());
    inputs_.push_back(absl::Substitute("$0: $1[$2]", name, type, Listed(shape)));
    return {name, shape};
  }

  Value Let(const Sizes& shape, const std::string& value) {
    Indices axes;
    for (const ModelExtent& extent : shape)
      axes.push_back(absl::StrCat(Index(axes.size()), " < ", extent.text()));
    const std::string name = absl::StrCat("T", stages_++);
    body_ += absl::Substitute("let $0[$1] = $2\n", name, absl::StrJoin(axes, ", "), value);
    return {name, shape};
  }

  Value Reshape(const Value& from, int) {
    Sizes shape(Pick({1, 2, 3, 4}), 1);
    const ModelExtent count = Count(from.shape);
    for (int64_t rest = count.fixed, factor = 2; rest > 1; ++factor) {
      for (; rest % factor == 0; rest /= factor) shape[random_() % shape.size()].fixed *= factor;
    }
    for (const ModelExtent::Open& size : count.open)
      shape[random_() % shape.size()].open.push_back(size);
    std::string flat = "0";
    for (int n = 0; n < shape.size(); ++n)
      flat = absl::Substitute("($0 * $1 + $2)", flat, shape[n].text(), Index(n));
    Indices indices;
    for (int n = 0; n < from.shape.size(); ++n) {
      indices.push_back(absl::Substitute("$0 / $1 % $2", flat,
                                         Count(absl::MakeSpan(from.shape).subspan(n + 1)).text(),
                                         from.shape[n].text()));
    }
    return Let(shape, from.At(indices));
  }

  Value Transpose(const Value& from, int axis) {
    Sizes shape = from.shape;
    Indices indices = from.Own();
    std::swap(shape[axis], shape.back());
    std::swap(indices[axis], indices.back());
    return Let(shape, from.At(indices));
  }

  Value Slice(const Value& from, int axis) {
    const ModelExtent& whole = from.shape[axis];
    const int64_t start = random_() % whole.least();
    const int64_t step = Pick({1, 1, 2});
    const auto steps = [&](int64_t size) { return (size - start + step - 1) / step; };
    ModelExtent extent = 1 + random_() % steps(whole.least());
    if (!whole.open.empty() && random_() % 4 > 0)
      extent = {absl::Substitute("max(($0 + $1) / $2, 1)", whole.text(), step - 1 - start, step),
                {steps(whole.least()), steps(whole.most())}};
    return Let(from.With(axis, extent),
               from.At(axis, absl::Substitute("$0 + $1 * $2", start, step, Index(axis))));
  }

  Value Pad(const Value& from, int axis) {
    return Let(from.With(axis, from.shape[axis] + 2),
               absl::Substitute("pad($0, $1)", from.At(axis, Index(axis) + " - 1"), Pick({0, 1})));
  }

  Value Concatenate(const Value& from, int axis) {
    const ModelExtent& extent = from.shape[axis];
    const Value other = Multiply(from, axis);
    return Let(from.With(axis, extent + other.shape[axis]),
               absl::Substitute("$0 < $1 ? $2 : $3", Index(axis), extent.text(), from.At(),
                                other.At(axis, absl::StrCat(Index(axis), " - ", extent.text()))));
  }

  Value Upsample(const Value& from, int axis) {
    return Let(from.With(axis, 2 * from.shape[axis]), from.At(axis, Index(axis) + " / 2"));
  }

  Value Gather(const Value& from, int axis) {
    const Value places = Input(Pick({"i64", "const i32"}), {3});
    return Let(from.With(axis, 3), from.At(axis, places.At({Index(axis)})));
  }

  Value Scale(const Value& from, int axis) {
    Value value = from;
    for (const char* operation : {" + ", " * ", " + "}) {
      if (random_() % 4 == 0) continue;
      value = Let(from.shape, value.At() + operation +
                                  Input("const f32", {from.shape[axis].most()}).At({Index(axis)}));
    }
    return value;
  }

  Value Combine(const Value& from, int) {
    const Value other = *std::ranges::find(values_, from.shape, &Value::shape);
    const Value squashed = Let(from.shape, absl::StrCat("abs(", from.At(), ")"));
    return Let(from.shape, absl::Substitute(Pick({"$0 + $1", "max($0, 0) - $1", "$0 * 0.5 + $1"}),
                                            other.At(), squashed.At()));
  }

  Value Multiply(const Value& from, int axis) {
    const int64_t features = Pick({1, 3, 8, 12});
    const Value stored = Input("const f32", {features, from.shape[axis].most()});
    const Value weights = Let({from.shape[axis], features}, stored.At({"i1", "i0"}));
    const Value sum = Let(from.With(axis, features),
                          absl::Substitute("sum[k < $0]($1 * $2)", from.shape[axis].text(),
                                           from.At(axis, "k"), weights.At({"k", Index(axis)})));
    return Scale(sum, axis);
  }

  Value Convolve(const Value& from, int axis) {
    const std::string window = absl::StrCat(Index(axis), " + r - 1");
    if (axis == 0)
      return Let(from.shape, absl::Substitute("max[r < 3](pad($0, -inf))", from.At(axis, window)));
    Indices indices = from.Own();
    indices[0] = "k";
    indices[axis] = window;
    const Value weights = Input("const f32", {8, from.shape[0].most(), 3});
    return Let(from.With(0, 8),
               absl::Substitute("sum[k < $0, r < 3](pad($1, 0) * $2[i0, k, r])",
                                from.shape[0].text(), from.At(indices), weights.name));
  }

  Value Normalise(const Value& from, int axis) {
    const Value most =
        Let(from.With(axis, 1),
            absl::Substitute("max[k < $0](abs($1))", from.shape[axis].text(), from.At(axis, "k")));
    return Let(from.shape, absl::Substitute("$0 / (1 + $1)", from.At(), most.At(axis, "0")));
  }

  Value Accumulate(const Value& from, int axis) {
    return Let(from.shape,
               absl::Substitute("sum[k < $0 + 1]($1)", Index(axis), from.At(axis, "k")));
  }

  // Along `axis`, with the last axis as the features.
  Value Attend(const Value& from, int axis) {
    const int last = static_cast<int>(from.shape.size()) - 1;
    if (axis == last || Count(from.With(last, from.shape[axis])).most() > kMostElements)
      return from;
    Indices keys = from.Own();
    keys[axis] = Index(last);
    keys[last] = "k";
    const Value scores = Let(from.With(last, from.shape[axis]),
                             absl::Substitute("sum[k < $0]($1 * $2)", from.shape[last].text(),
                                              from.At(last, "k"), from.At(keys)));
    return Let(from.shape,
               absl::Substitute("sum[k < $0]($1 * $2)", from.shape[axis].text(),
                                Normalise(scores, last).At(last, "k"), from.At(axis, "k")));
  }

  Value Repeat(const Value& from, int) {
    const std::string value = from.At() + " * 2";
    const Value first = Let(from.shape, value);
    return Let(from.shape, first.At() + " + " + Let(from.shape, value).At());
  }

  std::vector<std::string> inputs_;
  std::vector<Value> values_;
  std::string body_;
  int stages_ = 0;
};

}  // namespace

std::string RandomModel(std::mt19937_64& random) { return ModelWriter(random).Run(nullptr); }

std::string RandomModel(std::mt19937_64& random, language::Ranges& ranges) {
  return ModelWriter(random).Run(&ranges);
}

}  // namespace hone
