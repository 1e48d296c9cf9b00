#include "tests/compiler/random_chain.h"

#include "absl/strings/substitute.h"
#include "tests/compiler/picker.h"

namespace hone {
namespace {

class ChainGenerator : public Picker {
 public:
  using Picker::Picker;

  std::string Kernel() { return Finish(AnyKind()); }

 private:
  std::string AnyKind() {
    switch (random_() % 5) {
      case 0:
        return ReducedProduct();
      case 1:
        return Layers();
      case 2:
        return Windows();
      default:
        return Attention();
    }
  }

  std::string Attention() {
    const Extent keys = UpTo(Pick({1, 5, 16, 33, 70, 130, 530}));
    const std::string heads = UpTo(Pick({1, 1, 2, 3})).text;
    const std::string queries = UpTo(keys.most > 100 ? Pick({1, 1, 3}) : Pick({1, 7, 13})).text;
    const std::string depth = UpTo(Pick({1, 3, 9})).text;
    const char* mask = Pick({"true", "true", "j <= 3 * i", "j >= i * i % 40"});
    const bool normalizes_first = random_() % 2 == 0;
    return absl::Substitute(
        R"(kernel random(Q: f32[$0, $1, $3], K: f32[$0, $2, $3], V: f32[$0, $2, 11]) -> (O: f32[$0, $1, 11]) {
  let S[h < $0, i < $1, j < $2] = $4 ? sum[d < $3](Q[h, i, d] * K[h, j, d]) * 3 : -inf
  let E[h < $0, i < $1, j < $2] = exp(S[h, i, j] - max[n < $2](S[h, i, n]))
  let Total[h < $0, i < $1] = sum[j < $2](E[h, i, j])
  O[h, i, d] = sum[j < $2](E[h, i, j] $5 * V[h, j, d]) $6
})",
        heads, queries, keys.text, depth, mask, normalizes_first ? "/ Total[h, i]" : "",
        normalizes_first ? "" : "/ Total[h, i]");
  }

  std::string ReducedProduct() {
    const std::string rows = UpTo(Pick({4, 9, 23})).text;
    const std::string columns = UpTo(Pick({13, 32, 50, 97})).text;
    const std::string depth = UpTo(Pick({2, 5, 16})).text;
    const char* constant = Pick({"const ", ""});
    const char* reducer = Pick({"min", "max", "sum", "argmin", "argmax"});
    return absl::Substitute(R"(kernel random(A: f32[$0, $2], B: $3f32[$1, $2]) -> (Y: f32[$0]) {
  Y[i] = f32($4[j < $1](abs(sum[k < $2](A[i, k] * B[j, k]))))
})",
                            rows, columns, depth, constant, reducer);
  }

  std::string Layers() {
    const std::string rows = UpTo(Pick({1, 6, 17})).text;
    const std::string hidden = UpTo(Pick({7, 24, 53})).text;
    const std::string width = UpTo(Pick({3, 8, 19})).text;
    const char* constant = Pick({"const ", ""});
    return absl::Substitute(
        R"(kernel random(X: f32[$0, $2], A: $3f32[$1, $2], B: $3f32[$1, $2], C: $3f32[$1, $2]) -> (Y: f32[$0, $2]) {
  let H[i < $0, n < $1] = tanh(sum[k < $2](X[i, k] * A[n, k])) * sum[k < $2](X[i, k] * B[n, k])
  Y[i, k] = X[i, k] + sum[n < $1](H[i, n] * C[n, k])
})",
        rows, hidden, width, constant);
  }

  std::string Windows() {
    const std::string channels = UpTo(Pick({2, 13, 25})).text;
    const std::string height = UpTo(Pick({5, 9, 14})).text;
    const std::string width = UpTo(Pick({3, 9, 17})).text;
    const int stride = Pick({1, 1, 2});
    return absl::Substitute(
        R"(kernel random(X: f32[2, $1 * $3, $2], A: const f32[$0, 2], F: const f32[$0, 3], B: const f32[3, $0]) -> (Y: f32[3, $1, $2]) {
  let U[e < $0, y < $1 * $3, x < $2] = max(sum[c < 2](X[c, y, x] * A[e, c]), 0)
  let M[e < $0, y < $1, x < $2] = sum[r < 3](pad(U[e, $3 * y + r - 1, x], 0) * F[e, r])
  Y[c, y, x] = sum[e < $0](M[e, y, x] * B[c, e])
})",
        channels, height, width, stride);
  }
};

}  // namespace

std::string RandomChain(std::mt19937_64& random, language::Ranges* ranges) {
  return ChainGenerator(random, ranges).Kernel();
}

}  // namespace hone
