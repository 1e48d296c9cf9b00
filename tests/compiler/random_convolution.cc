#include "tests/compiler/random_convolution.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tests/compiler/picker.h"

namespace hone {
namespace {

using absl::StrCat;
using absl::StrFormat;
using Words = std::vector<std::string>;

// The interpreter takes a few nanoseconds over each term.
constexpr int64_t kMaxTerms = 1'500'000;

// A tensor's extents, and the indices that the sum reads or writes it at.
struct Access {
  void Add(const Extent& extent, const std::string& index) {
    shape.push_back(extent.text);
    indices.push_back(index);
  }
  std::string Shape() const { return absl::StrJoin(shape, ", "); }
  std::string Indices() const { return absl::StrJoin(indices, ", "); }

  Words shape;
  Words indices;
};

class ConvolutionGenerator : public Picker {
 public:
  using Picker::Picker;

  // Empty if the draw is too large.
  std::string Run() {
    const bool depthwise = Pick({0, 0, 0, 0, 0, 1});
    const int64_t groups = depthwise ? Pick({5, 16, 27}) : Pick({1, 1, 1, 2, 3});
    const int64_t channels = depthwise ? 1 : Pick({3, 8, 9, 16, 19, 33});
    const int64_t features = depthwise ? 1 : Pick({8, 10, 16, 24, 35});
    const Extent batch = UpTo(Pick({1, 1, 2, 3}));
    const bool channels_last = Pick({0, 0, 1});
    terms_ = batch.most * groups * channels * features;
    data_.Add(batch, "n");
    output_.Add(batch, "n");
    if (Pick({0, 0, 0, 0, 1})) filter_.Add(batch, "n");
    filter_.Add(groups * features, "o");
    filter_.Add(channels, "c");
    sum_ = StrCat("c < ", channels);
    const auto add_channels = [&] {
      data_.Add(groups * channels, StrFormat("o / %d * %d + c", features, channels));
      output_.Add(groups * features, "o");
    };
    if (!channels_last) add_channels();
    const int64_t windows = Pick({1, 2, 2, 2, 3});
    const int64_t kind = Pick({kPlain, kPlain, kPlain, kPlain, kPointwise, kStrided, kTransposed});
    for (int n = 0; n < windows; ++n) AddWindow(n, kind, windows == 1 ? 70 : 40 / windows);
    if (channels_last) add_channels();
    return terms_ > kMaxTerms ? "" : Finish(Source(groups * features));
  }

 private:
  enum Kind : uint8_t { kPlain, kPointwise, kStrided, kTransposed };

  int64_t Pick(const std::vector<int64_t>& options) { return options[random_() % options.size()]; }

  void AddWindow(int n, int64_t kind, int64_t longest) {
    const std::string x = StrCat("x", n);
    const std::string r = StrCat("r", n);
    const int64_t taps = kind == kPointwise ? 1 : Pick({2, 3, 3, 3, 3, 4, 5, 7});
    const Extent size = UpTo(1 + static_cast<int64_t>(random_() % longest));
    absl::StrAppend(&sum_, ", ", r, " < ", taps);
    terms_ *= taps * size.most;
    if (kind == kTransposed) {
      const int64_t phases = Pick({2, 2, 3});
      data_.Add(size, StrFormat("(%s + 1) / %d - %s", x, phases, r));
      filter_.Add(taps * phases, StrFormat("(%s + 1) %% %d + %d * %s", x, phases, phases, r));
      output_.Add(size * phases, x);
      terms_ *= phases;
      return;
    }
    const int64_t stride = kind == kStrided ? Pick({2, 2, 3}) : 1;
    const int64_t dilation = Pick({1, 1, 1, 2, 3});
    const int64_t border = Pick({0, 1, 1}) * ((taps - 1) / 2) * dilation;
    data_.Add(size * stride + ((taps - 1) * dilation + 1 - 2 * border - stride),
              StrFormat("%s * %d + %s * %d - %d", x, stride, r, dilation, border));
    filter_.Add(taps, r);
    output_.Add(size, x);
  }

  std::string Source(int64_t features) {
    struct Types {
      const char* data;
      const char* filter;
      const char* sum;
    };
    constexpr Types kTypes[] = {
        {"f32", "f32", "f32"}, {"f16", "f16", "f32"}, {"f64", "f64", "f64"}, {"u8", "i8", "i32"}};
    const Types& types = kTypes[Pick({0, 0, 0, 0, 0, 1, 2, 3, 3})];
    const auto zero_point = [&] {
      const int64_t value = types.sum[0] == 'i' ? Pick({0, 0, 3, 128}) : 0;
      return value == 0 ? "" : StrCat(" - ", value);
    };
    std::string value = StrFormat("sum[%s]((%s(pad(X[%s], %d))%s) * (%s(W[%s])%s))", sum_,
                                  types.sum, data_.Indices(), Pick({0, 0, 0, 1}), zero_point(),
                                  types.sum, filter_.Indices(), zero_point());
    std::string more;
    if (Pick({0, 1})) {
      more = StrFormat(", B: const %s[%d]", types.sum, features);
      value = StrCat("max(", value, " + B[o], 0)");
    }
    if (Pick({0, 0, 1})) {
      absl::StrAppendFormat(&more, ", Skip: %s[%s]", types.sum, output_.Shape());
      absl::StrAppend(&value, " + Skip[", output_.Indices(), "]");
    }
    return StrFormat("kernel k(X: %s[%s], W: %s%s[%s]%s) -> (Y: %s[%s]) {\n  Y[%s] = %s\n}\n",
                     types.data, data_.Shape(), Pick({0, 1, 1, 1, 1, 1}) ? "const " : "",
                     types.filter, filter_.Shape(), more, types.sum, output_.Shape(),
                     output_.Indices(), value);
  }

  Access data_;
  Access filter_;
  Access output_;
  std::string sum_;
  int64_t terms_ = 0;
};

}  // namespace

std::string RandomConvolution(std::mt19937_64& random, language::Ranges* ranges) {
  std::string source;
  while (source.empty()) {
    if (ranges != nullptr) ranges->clear();
    source = ConvolutionGenerator(random, ranges).Run();
  }
  return source;
}

}  // namespace hone
