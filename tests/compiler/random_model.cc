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

class ModelWriter : Picker {
 public:
  using Picker::Picker;

  std::string Run() {
    Sizes shape(Pick({2, 3, 3, 4}));
    for (int64_t& extent : shape) extent = Pick({1, 2, 3, 4, 6, 8});
    values_.push_back(Input(Pick({"f32", "f32", "f32", "const f32"}), shape));
    for (int left = 3 + random_() % 12; left > 0; --left) {
      const Value from = Any();
      const auto write =
          Pick({&ModelWriter::Reshape, &ModelWriter::Reshape, &ModelWriter::Transpose,
                &ModelWriter::Slice, &ModelWriter::Pad, &ModelWriter::Concatenate,
                &ModelWriter::Upsample, &ModelWriter::Gather, &ModelWriter::Scale,
                &ModelWriter::Combine, &ModelWriter::Combine, &ModelWriter::Multiply,
                &ModelWriter::Multiply, &ModelWriter::Convolve, &ModelWriter::Normalise,
                &ModelWriter::Accumulate, &ModelWriter::Repeat});
      const Value made = (this->*write)(from, random_() % from.shape.size());
      if (Count(made.shape) <= kMostElements) values_.push_back(made);
    }
    std::vector<std::string> outputs;
    for (const Value& value : {values_.back(), Any()}) {
      const std::string name = absl::StrCat("Y", outputs.size());
      outputs.push_back(absl::Substitute("$0: f32[$1]", name, absl::StrJoin(value.shape, ", ")));
      body_ += absl::Substitute("$0 = $1\n", Value{name, value.shape}.At(), value.At());
    }
    return absl::Substitute("kernel model($0) -> ($1) {\n$2}\n", absl::StrJoin(inputs_, ", "),
                            absl::StrJoin(outputs, ", "), body_);
  }

 private:
  using Sizes = std::vector<int64_t>;
  using Indices = std::vector<std::string>;
  static constexpr int64_t kMostElements = 3000;

  static std::string Index(int axis) { return absl::StrCat("i", axis); }
  static int64_t Count(absl::Span<const int64_t> shape) {
    return std::ranges::fold_left(shape, int64_t{1}, std::multiplies());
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
    Sizes With(int axis, int64_t extent) const {
      Sizes other = shape;
      other[axis] = extent;
      return other;
    }
  };

  Value Any() { return random_() % 3 == 0 ? values_[random_() % values_.size()] : values_.back(); }

  Value Input(const char* type, const Sizes& shape) {
    const std::string name = absl::StrCat("X", inputs_.size());
    inputs_.push_back(absl::Substitute("$0: $1[$2]", name, type, absl::StrJoin(shape, ", ")));
    return {name, shape};
  }

  Value Let(const Sizes& shape, const std::string& value) {
    Indices axes;
    for (const int64_t extent : shape)
      axes.push_back(absl::StrCat(Index(axes.size()), " < ", extent));
    const std::string name = absl::StrCat("T", stages_++);
    body_ += absl::Substitute("let $0[$1] = $2\n", name, absl::StrJoin(axes, ", "), value);
    return {name, shape};
  }

  Value Reshape(const Value& from, int) {
    Sizes shape(Pick({1, 2, 3, 4}), 1);
    for (int64_t rest = Count(from.shape), factor = 2; rest > 1; ++factor) {
      for (; rest % factor == 0; rest /= factor) shape[random_() % shape.size()] *= factor;
    }
    std::string flat = "0";
    for (int n = 0; n < shape.size(); ++n)
      flat = absl::Substitute("($0 * $1 + $2)", flat, shape[n], Index(n));
    Indices indices;
    for (int n = 0; n < from.shape.size(); ++n) {
      indices.push_back(absl::Substitute(
          "$0 / $1 % $2", flat, Count(absl::MakeSpan(from.shape).subspan(n + 1)), from.shape[n]));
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
    const int64_t start = random_() % from.shape[axis];
    const int64_t step = Pick({1, 1, 2});
    return Let(from.With(axis, 1 + random_() % ((from.shape[axis] - start + step - 1) / step)),
               from.At(axis, absl::Substitute("$0 + $1 * $2", start, step, Index(axis))));
  }

  Value Pad(const Value& from, int axis) {
    return Let(from.With(axis, from.shape[axis] + 2),
               absl::Substitute("pad($0, $1)", from.At(axis, Index(axis) + " - 1"), Pick({0, 1})));
  }

  Value Concatenate(const Value& from, int axis) {
    const int64_t extent = from.shape[axis];
    const Value other = Multiply(from, axis);
    return Let(from.With(axis, extent + other.shape[axis]),
               absl::Substitute("$0 < $1 ? $2 : $3", Index(axis), extent, from.At(),
                                other.At(axis, absl::StrCat(Index(axis), " - ", extent))));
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
                                  Input("const f32", {from.shape[axis]}).At({Index(axis)}));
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
    const Value stored = Input("const f32", {features, from.shape[axis]});
    const Value weights = Let({from.shape[axis], features}, stored.At({"i1", "i0"}));
    const Value sum = Let(from.With(axis, features),
                          absl::Substitute("sum[k < $0]($1 * $2)", from.shape[axis],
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
    const Value weights = Input("const f32", {8, from.shape[0], 3});
    return Let(from.With(0, 8), absl::Substitute("sum[k < $0, r < 3](pad($1, 0) * $2[i0, k, r])",
                                                 from.shape[0], from.At(indices), weights.name));
  }

  Value Normalise(const Value& from, int axis) {
    const Value most =
        Let(from.With(axis, 1),
            absl::Substitute("max[k < $0](abs($1))", from.shape[axis], from.At(axis, "k")));
    return Let(from.shape, absl::Substitute("$0 / (1 + $1)", from.At(), most.At(axis, "0")));
  }

  Value Accumulate(const Value& from, int axis) {
    return Let(from.shape,
               absl::Substitute("sum[k < $0 + 1]($1)", Index(axis), from.At(axis, "k")));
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

std::string RandomModel(std::mt19937_64& random) { return ModelWriter(random).Run(); }

}  // namespace hone
