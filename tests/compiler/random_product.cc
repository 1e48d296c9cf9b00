#include "tests/compiler/random_product.h"

#include "absl/strings/substitute.h"
#include "tests/compiler/picker.h"

namespace hone {
namespace {

class ProductGenerator : public Picker {
 public:
  using Picker::Picker;

  std::string Kernel() { return Finish(AnyKind()); }

 private:
  std::string AnyKind() {
    switch (random_() % 8) {
      case 0:
        return Attention();
      case 1:
      case 2:
        return Normalisation();
      case 3:
        return Permutation();
      default:
        return Product();
    }
  }

  std::string Product() {
    const std::string rows = UpTo(Pick({1, 3, 16, 24, 37})).text;
    const std::string columns = UpTo(Pick({8, 13, 40, 64})).text;
    const std::string terms = UpTo(Pick({9, 32, 72, 130, 264})).text;
    const std::string left = Pick({"f16", "f16", "bf16", "f32", "u8", "i8"});
    const bool bytes = left.back() == '8';
    const std::string right = bytes ? Pick({"u8", "i8"}) : left;
    const bool left_turned = random_() % 3 == 0;
    const bool right_turned = random_() % 2 == 0;
    const char* constant = Pick({"const ", ""});
    const char* sum = bytes ? "i32" : Pick({"f32", left.c_str()});
    return absl::Substitute(
        R"(kernel random(A: $0, B: $1, Bias: $2[$4]) -> (Y: $2[2, $3, $4]) {
  Y[b, i, j] = sum[k < $5]($2(A[b, $6]) * $2(B[b, $7]))$8
})",
        absl::Substitute(left_turned ? "$0[2, $2, $1]" : "$0[2, $1, $2]", left, rows, terms),
        absl::Substitute(right_turned ? "$3$0[2, $1, $2]" : "$3$0[2, $2, $1]", right, columns,
                         terms, constant),
        sum, rows, columns, terms, left_turned ? "k, i" : "i, k", right_turned ? "j, k" : "k, j",
        Pick({"", " + Bias[j]"}));
  }

  std::string Attention() {
    const char* type = Pick({"f16", "f32"});
    const std::string queries = UpTo(Pick({5, 16, 35})).text;
    const std::string keys = UpTo(Pick({24, 64, 150, 256})).text;
    const std::string depth = UpTo(Pick({8, 16, 24})).text;
    return absl::Substitute(
        R"(kernel random(Q: $0[2, $1, $3], K: $0[2, $2, $3], V: $0[2, $2, $3]) -> (O: $0[2, $1, $3]) {
  let S[h < 2, i < $1, j < $2] = sum[d < $3](Q[h, i, d] * K[h, j, d]) / 4
  let E[h < 2, i < $1, j < $2] = exp(S[h, i, j] - max[n < $2](S[h, i, n]))
  O[h, i, d] = sum[j < $2](E[h, i, j] * V[h, j, d]) / sum[j < $2](E[h, i, j])
})",
        type, queries, keys, depth);
  }

  std::string Normalisation() {
    const char* type = Pick({"f32", "f32", "f16", "f64"});
    const std::string rows = UpTo(Pick({1, 5, 16, 70})).text;
    const std::string length = UpTo(Pick({17, 96, 250, 1024})).text;
    const bool turned = random_() % 3 == 0;
    return absl::Substitute(R"(kernel random(X: $0[$3]) -> (Y: $0[$3]) {
  let Mean[i < $1] = sum[j < $2](X[$4]) / $0($2)
  let Spread[i < $1] = max[j < $2](abs(X[$4] - Mean[i]))
  Y[$4] = (X[$4] - Mean[i]) / (Spread[i] + 1)
})",
                            type, rows, length,
                            absl::Substitute(turned ? "$1, $0" : "$0, $1", rows, length),
                            turned ? "j, i" : "i, j");
  }

  std::string Permutation() {
    const char* type = Pick({"u8", "f16", "f32", "f64"});
    const std::string rows = UpTo(Pick({9, 32, 100})).text;
    const std::string columns = UpTo(Pick({7, 48, 130})).text;
    return absl::Substitute(
        "kernel random(X: $0[$1, 3, $2]) -> (Y: $0[3, $2, $1]) { Y[b, j, i] = X[i, b, j] + 1 }",
        type, rows, columns);
  }
};

}  // namespace

std::string RandomProduct(std::mt19937_64& random, language::Ranges* ranges) {
  return ProductGenerator(random, ranges).Kernel();
}

}  // namespace hone
