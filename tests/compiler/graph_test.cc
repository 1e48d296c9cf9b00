#include "core/graph/graph.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <ranges>

#include "absl/strings/substitute.h"
#include "core/emit/model.h"
#include "core/ir/printer.h"
#include "core/ir/sizes.h"
#include "core/ir/validate.h"
#include "core/ir/work.h"
#include "core/language/language.h"
#include "core/lower/lower.h"
#include "core/reference/checker.h"
#include "core/reference/inputs.h"
#include "core/reference/interpreter.h"
#include "tests/compiler/execute.h"
#include "tests/compiler/random_chain.h"
#include "tests/compiler/random_convolution.h"
#include "tests/compiler/random_kernel.h"
#include "tests/compiler/random_model.h"
#include "worker/builder/build.h"

namespace hone {
namespace {

using reference::Tensor;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::SizeIs;

// A kernel as a model, whose weights are its const inputs.
struct Specimen {
  explicit Specimen(const std::string& source, const graph::Choices& choices = {})
      : Specimen(ProgramOf(source), {}, choices) {}

  // With inputs for the sizes `at`.
  Specimen(ir::Program program, ir::Sizes at, const graph::Choices& choices = {})
      : model{std::move(program)},
        sizes(std::move(at)),
        bound(ir::Bind(model.program, sizes)),
        all_inputs(reference::MakeInputs(bound, 1)) {
    for (const auto& [id, tensor] : std::views::zip(model.program.parameters, all_inputs)) {
      if (model.program.stages[id].role == ir::Role::kInput) {
        inputs.push_back(tensor);
      } else {
        model.weights[id] = {
            {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()}};
      }
    }
    for (const ir::Stage& stage : model.program.stages)
      model.origins.push_back(stage.computed() ? stage.name : "");
    graph = graph::Divide(model, choices);
  }

  // Each call by the interpreter, in the memory that the graph plans.
  std::vector<Tensor> Interpret() const {
    std::vector<Tensor> arguments = inputs;
    for (const int id : reference::OutputIds(graph.whole))
      arguments.push_back(reference::Zeros(bound.stages[id]));
    std::vector<std::byte> arena(graph.arena_bytes);
    std::vector<std::byte> prepared(graph.prepared_bytes);
    std::vector<std::byte> weights(graph.weight_bytes);
    for (const auto& [offset, weight] : graph.weights)
      std::memcpy(&weights[offset], weight.bytes.data(), weight.bytes.size());
    const auto locate = [&](const graph::Address& address) {
      if (address.home == graph::Home::kArgument) return arguments[address.offset].bytes.data();
      if (address.home == graph::Home::kPrepared) return &prepared[address.offset];
      return &(address.home == graph::Home::kArena ? arena : weights)[address.offset];
    };
    std::vector<graph::Call> calls = graph.preparations;
    calls.append_range(graph.calls);
    for (const graph::Call& call : calls) {
      ir::Sizes own;
      for (const ir::Expr& size : call.sizes) own.push_back(ir::Evaluate(size, sizes));
      EXPECT_TRUE(ir::Holds(ir::BoxOf(graph.kernels[call.kernel]), own));
      const ir::Program kernel = ir::Bind(graph.kernels[call.kernel], own);
      std::vector<graph::Address> addresses = call.constants;
      addresses.append_range(call.tensors);
      // First, so that an input that shares its memory shows.
      std::memset(locate(addresses.back()), 0xff,
                  ir::ByteCount(kernel.stages[kernel.parameters.back()]));
      std::vector<Tensor> operands;
      for (const auto& [id, address] : std::views::zip(reference::InputIds(kernel), addresses)) {
        Tensor& operand = operands.emplace_back(reference::Zeros(kernel.stages[id]));
        if (ir::Readers(kernel)[id].empty()) continue;  // It is there to give a size.
        std::memcpy(operand.bytes.data(), locate(address), operand.bytes.size());
      }
      const Tensor output = reference::Interpret(kernel, reference::Views(operands)).value()[0];
      std::ranges::copy(output.bytes, locate(addresses.back()));
    }
    return {arguments.begin() + inputs.size(), arguments.end()};
  }

  absl::StatusOr<std::vector<Tensor>> Execute(const target::Target& target) const {
    std::vector<lower::LoopProgram> kernels;
    kernels.reserve(graph.kernels.size());
    for (const ir::Program& kernel : graph.kernels)
      kernels.push_back(lower::Lower(DefaultOf(kernel, target), target).value());
    std::vector<emit::Versions> versions;
    for (const auto& [kernel, loops] : std::views::zip(graph.kernels, kernels))
      versions.push_back({{ir::BoxOf(kernel), &loops}});
    const std::string library =
        worker::BuildLibrary(emit::EmitModel(graph, versions, target, 2).bitcode, "kernel").value();
    return CallLibrary(library, ir::Bind(graph.whole, sizes), target, inputs);
  }

  // Nothing is wrong where the drawn inputs fail a check.
  std::string Mismatch(absl::FunctionRef<std::vector<Tensor>()> run) const {
    const std::vector<reference::TensorView> views = reference::Views(all_inputs);
    auto checker = reference::Checker::FromInterpreter(bound, views);
    if (absl::IsOutOfRange(checker.status())) return "";
    return checker.value().FindMismatch(reference::Views(run())).value_or("");
  }

  std::vector<std::vector<std::string>> Nodes() const {
    return graph.calls | std::views::transform(&graph::Call::nodes) |
           std::ranges::to<std::vector>();
  }

  ir::Model model;
  ir::Sizes sizes;
  ir::Program bound;
  std::vector<Tensor> all_inputs;
  std::vector<Tensor> inputs;
  graph::Graph graph;
};

std::string DrawModel(int number) {
  std::mt19937_64 random(number);
  if (number % 20 == 0) return RandomChain(random);
  if (number % 20 == 1) return RandomConvolution(random);
  return number % 4 == 2 ? RandomKernel(random) : RandomModel(random);
}

// Each repetition of a test draws other models.
TEST(Graph, ItsCallsComputeWhatTheModelDoes) {
  static int number = 0;
  for (const int end = number + 500; number < end; ++number) {
    const std::string source = DrawModel(number);
    const Specimen specimen(source, {.features_last = number % 7 > 0, .chains = number % 9 > 0});
    ASSERT_EQ(specimen.Mismatch([&] { return specimen.Interpret(); }), "") << number << source;
  }
}

TEST(Graph, ItsLibraryComputesWhatTheModelDoes) {
  static int number = 0;
  for (const int end = number + 40; number < end; ++number) {
    const std::string source = DrawModel(number);
    const Specimen specimen(source);
    const target::Target& target = RunnableTargets()[number % RunnableTargets().size()];
    ASSERT_EQ(specimen.Mismatch([&] { return specimen.Execute(target).value(); }), "")
        << number << source;
  }
}

TEST(Graph, FusesAttentionAcrossItsReshapes) {
  const Specimen attention(R"(
    kernel f(X: f32[64, 96], W: const f32[32, 32]) -> (Y: f32[64, 32]) {
      let Heads[t < 64, s < 3, h < 2, d < 16] = X[t, s * 32 + h * 16 + d]
      let Q[h < 2, t < 64, d < 16] = Heads[t, 0, h, d]
      let K[h < 2, d < 16, t < 64] = Heads[t, 1, h, d]
      let V[h < 2, t < 64, d < 16] = Heads[t, 2, h, d]
      let S[h < 2, i < 64, j < 64] = sum[d < 16](Q[h, i, d] * K[h, d, j])
      let Scaled[h < 2, i < 64, j < 64] = S[h, i, j] * 0.25
      let Most[h < 2, i < 64] = max[j < 64](Scaled[h, i, j])
      let E[h < 2, i < 64, j < 64] = exp(Scaled[h, i, j] - Most[h, i])
      let Sum[h < 2, i < 64] = sum[j < 64](E[h, i, j])
      let P[h < 2, i < 64, j < 64] = E[h, i, j] / Sum[h, i]
      let O[h < 2, i < 64, d < 16] = sum[j < 64](P[h, i, j] * V[h, j, d])
      let Joined[t < 64, c < 32] = O[c / 16, t, c % 16]
      Y[t, n] = sum[c < 32](Joined[t, c] * W[c, n])
    })");
  EXPECT_THAT(attention.Nodes(), ElementsAre(SizeIs(11), ElementsAre("Joined", "Y")));
  EXPECT_THAT(ir::Print(attention.graph.kernels[1]), Not(HasSubstr("%")));
}

TEST(Graph, FusesANormalisationOfNineNodes) {
  const Specimen norm(R"(
    kernel f(X: f32[8, 32], G: const f32[32], B: const f32[32]) -> (Y: f32[8, 32]) {
      let Mean[t < 8, u < 1] = sum[c < 32](X[t, c]) / 32
      let Centred[t < 8, c < 32] = X[t, c] - Mean[t, 0]
      let Square[t < 8, c < 32] = Centred[t, c] * Centred[t, c]
      let Variance[t < 8, u < 1] = sum[c < 32](Square[t, c]) / 32
      let Padded[t < 8, u < 1] = Variance[t, u] + 0.001
      let Deviation[t < 8, u < 1] = sqrt(Padded[t, u])
      let Unit[t < 8, c < 32] = Centred[t, c] / Deviation[t, 0]
      let Scaled[t < 8, c < 32] = Unit[t, c] * G[c]
      Y[t, c] = Scaled[t, c] + B[c]
    })");
  EXPECT_THAT(norm.graph.calls, SizeIs(1));
}

// `count` equal layers, each with weights of its own.
std::string Layers(int count) {
  std::string weights;
  std::string body;
  for (int n = 1; n <= count; ++n) {
    weights += absl::Substitute(", W$0: const f32[16, 16], S$0: const f32[16]", n);
    body += absl::Substitute(
        "let T$0[o < 16, y < 4, x < 4] = max(sum[c < 16](T$1[c, y, x] * W$0[o, c]) * S$0[o], 0)\n",
        n, n - 1);
  }
  return absl::Substitute(
      "kernel f(T0: f32[16, 4, 4]$0) -> (Y: f32[16, 4, 4]) {\n$1 Y[o, y, x] = T$2[o, y, x] }",
      weights, body, count);
}

TEST(Graph, EqualLayersShareAKernelAndTwoPlacesInTheArena) {
  const Specimen layers(Layers(50));
  EXPECT_THAT(layers.graph.calls, SizeIs(50));
  // The first and the last have the caller's layout on one side.
  EXPECT_THAT(layers.graph.kernels, SizeIs(3));
  EXPECT_EQ(layers.graph.arena_bytes, 2 * 1024);
  EXPECT_EQ(graph::Divide(layers.model, {}, graph::Reuse::kNo).arena_bytes, 49 * 1024);
}

TEST(Graph, AScaleGoesIntoTheWeightsAndPixelsBecomeRows) {
  const ir::Program kernel = Specimen(Layers(3)).graph.kernels[1];
  const std::vector<bool> constant = ir::ConstantStages(kernel);
  const ir::Stage& output = kernel.stages[kernel.parameters.back()];
  EXPECT_THAT(ir::Shape(output), ElementsAre(16, 16));
  EXPECT_TRUE(std::ranges::none_of(ir::Producers(output), [&](int id) { return constant[id]; }));
}

TEST(Graph, ALongChainOfConstantStagesRunsOnce) {
  std::string body;
  for (int n = 1; n <= 40; ++n)
    body += absl::Substitute("let T$0[i < 9] = sum[k < 9](T$1[k] * W[k, i]) / 2\n", n, n - 1);
  const Specimen chain(
      absl::Substitute("kernel f(X: f32[9], T0: const f32[9], W: const f32[9, 9]) -> (Y: f32[9]) "
                       "{\n$0 Y[i] = X[i] * T40[i] }",
                       body));
  EXPECT_THAT(chain.graph.calls, SizeIs(1));
  EXPECT_THAT(chain.graph.preparations, SizeIs(8));
  EXPECT_EQ(chain.Mismatch([&] { return chain.Interpret(); }), "");
  EXPECT_EQ(chain.Mismatch([&] { return chain.Execute(RunnableTargets()[0]).value(); }), "");
}

TEST(Graph, AnExtremeScaleStaysOutOfTheWeights) {
  Specimen scaled(R"(
    kernel f(X: f32[2], W: const f32[2, 2], S: const f32[2]) -> (Y: f32[2]) {
      Y[j] = sum[k < 2](X[k] * W[k, j]) * S[j]
    })");
  const std::vector<std::vector<float>> values = {{1, 1}, {2, 2, -1, -1}, {INFINITY, 3e38}};
  for (size_t n = 0; n < values.size(); ++n)
    std::ranges::copy(TensorOf(values[n]).bytes, scaled.all_inputs[n].bytes.begin());
  scaled.inputs[0] = scaled.all_inputs[0];
  scaled.graph = graph::Divide(scaled.model, {});
  EXPECT_THAT(ElementsOf<float>(scaled.Interpret()[0]), ElementsAre(INFINITY, 3e38F));
}

TEST(Graph, TheStepsOfARecurrenceShareAKernel) {
  std::string body = "let T[t < 20, j < 8] = sum[k < 8](X[t, k] * W[k, j])\n";
  for (int n = 0; n < 20; ++n)
    body += absl::Substitute("let H$0[j < 8] = T[$1, j] + sum[k < 8](H$1[k] * W[k, j]) / 4\n",
                             n + 1, n);
  const Specimen steps(
      absl::Substitute("kernel f(X: f32[20, 8], H0: f32[8], W: const f32[8, 8]) -> (Y: f32[8]) "
                       "{\n$0 Y[j] = H20[j] }",
                       body));
  EXPECT_THAT(steps.graph.kernels, SizeIs(2));
  EXPECT_EQ(steps.Mismatch([&] { return steps.Interpret(); }), "");
}

TEST(Graph, AWideSumIsCutIntoKernelsThatOpenClTakes) {
  std::string inputs = "T0: f32[4]";
  std::string body;
  for (int n = 1; n <= 100; ++n) {
    inputs += absl::Substitute(", X$0: f32[4]", n);
    body += absl::Substitute("let T$0[i < 4] = T$1[i] + X$0[i]\n", n, n - 1);
  }
  const Specimen wide(
      absl::Substitute("kernel f($0) -> (Y: f32[4]) {\n$1 Y[i] = T100[i] }", inputs, body));
  const target::Target target = TargetOf("opencl");
  for (const ir::Program& kernel : wide.graph.kernels)
    EXPECT_EQ(lower::Lower(DefaultOf(kernel, target), target).status(), absl::OkStatus());
}

TEST(Graph, RowsThatAreLookedUpMayBeAProductsOperands) {
  const ir::Program kernel = Specimen(R"(
    kernel f(W: const f32[100, 16], I: i64[32, 26]) -> (Y: f32[32, 26, 26]) {
      let E[b < 32, f < 26, d < 16] = W[I[b, f], d]
      Y[b, i, j] = sum[d < 16](E[b, i, d] * E[b, j, d])
    })")
                                 .graph.kernels[0];
  for (const target::Target& target : {RunnableTargets()[0], TargetOf("opencl")})
    EXPECT_EQ(Discrepancy(DefaultOf(kernel, target), target), "");
}

TEST(Graph, ACallThatFailsACheckNamesItsOwnRead) {
  Specimen lookups(R"(
    kernel f(A: i64[2], B: i64[2], First: const f32[5, 4], Second: const f32[5, 4])
        -> (Y: f32[2, 4], Z: f32[2, 4]) {
      Y[t, c] = First[A[t], c]
      Z[t, c] = Second[B[t], c]
    })");
  ASSERT_THAT(lookups.graph.kernels, SizeIs(1));
  lookups.inputs[1] = TensorOf<int64_t>({0, 5});
  EXPECT_THAT(std::string(lookups.Execute(RunnableTargets()[0]).status().message()),
              HasSubstr("Second"));
}

ir::Program OpenModel(const std::string& source, const language::Ranges& ranges) {
  return language::Compile(source, {.ranges = ranges}).value().program;
}

ir::Sizes AnySizes(const ir::Program& program, std::mt19937_64& random) {
  ir::Sizes sizes;
  for (const auto [min, max] : ir::BoxOf(program))
    sizes.push_back(random() % 4 == 0 ? (random() % 2 == 0 ? min : max)
                                      : min + random() % (max - min + 1));
  return sizes;
}

// A kernel is tuned alone, at sizes that the model may never give it.
void ExpectSoundAlone(const ir::Program& kernel, std::mt19937_64& random) {
  ASSERT_EQ(ir::Validate(kernel), absl::OkStatus()) << ir::Print(kernel);
  const ir::Program bound = ir::Bind(kernel, AnySizes(kernel, random));
  const absl::Status status =
      reference::Interpret(bound, reference::Views(reference::MakeInputs(bound, 1))).status();
  EXPECT_TRUE(status.ok() || std::ranges::contains(kernel.checks, status.message()))
      << status << ir::Print(kernel);
}

TEST(OpenGraph, ItsLibraryComputesWhatTheModelDoesAtAnySize) {
  static int number = 0;
  for (const int end = number + 30; number < end; ++number) {
    std::mt19937_64 random(number);
    language::Ranges ranges;
    const std::string source = RandomModel(random, ranges);
    const ir::Program program = OpenModel(source, ranges);
    const Specimen specimen(program, AnySizes(program, random));
    const target::Target& target = RunnableTargets()[number % RunnableTargets().size()];
    ASSERT_EQ(specimen.Mismatch([&] { return specimen.Execute(target).value(); }), "")
        << number << source;
  }
}

TEST(OpenGraph, ItsCallsComputeWhatTheModelDoesAtAnySize) {
  static int number = 0;
  for (const int end = number + 400; number < end && !HasFailure(); ++number) {
    std::mt19937_64 random(number);
    language::Ranges ranges;
    const std::string source = RandomModel(random, ranges);
    SCOPED_TRACE(absl::StrCat(number, " ", source));
    const ir::Program program = OpenModel(source, ranges);
    const Specimen specimen(program, AnySizes(program, random),
                            {.features_last = number % 7 > 0, .chains = number % 9 > 0});
    for (const ir::Program& kernel : specimen.graph.kernels) ExpectSoundAlone(kernel, random);
    EXPECT_EQ(specimen.Mismatch([&] { return specimen.Interpret(); }), "");
  }
}

// Each kernel's ranges and output, and what its first call gives for its dimensions.
std::vector<std::string> Outlines(const graph::Graph& graph) {
  std::vector<std::string> outlines;
  for (const auto& [id, kernel] : std::views::enumerate(graph.kernels)) {
    const graph::Call& call = *std::ranges::find(graph.calls, id, &graph::Call::kernel);
    std::string& text = outlines.emplace_back(absl::StrCat(
        "[",
        ir::PrintShape(ir::Extents(kernel.stages[kernel.parameters.back()]), kernel.dimensions),
        "]"));
    for (const auto& [dimension, size] : std::views::zip(kernel.dimensions, call.sizes))
      absl::StrAppend(&text, " ", ir::PrintSize(size, graph.whole.dimensions), " in ",
                      ir::RangeText(dimension.range));
  }
  return outlines;
}

TEST(OpenGraph, BatchAndLengthAreOneAxisExceptInAttention) {
  const std::string source = R"(
    kernel f(X: f32[B, T, 32], U: const f32[32, 96], W: const f32[32, 32]) -> (Y: f32[B, T, 32]) {
      let Z[b < B, t < T, n < 96] = sum[c < 32](X[b, t, c] * U[c, n])
      let Heads[s < 3, b < B, h < 2, t < T, d < 16] = Z[b, t, s * 32 + h * 16 + d]
      let S[b < B, h < 2, i < T, j < T] = sum[d < 16](Heads[0, b, h, i, d] * Heads[1, b, h, j, d])
      let E[b < B, h < 2, i < T, j < T] = exp(S[b, h, i, j] - max[k < T](S[b, h, i, k]))
      let P[b < B, h < 2, i < T, j < T] = E[b, h, i, j] / sum[k < T](E[b, h, i, k])
      let O[b < B, h < 2, i < T, d < 16] = sum[j < T](P[b, h, i, j] * Heads[2, b, h, j, d])
      let Joined[b < B, t < T, c < 32] = O[b, c / 16, t, c % 16]
      Y[b, t, n] = sum[c < 32](Joined[b, t, c] * W[c, n])
    })";
  for (const int64_t longest : {8, 64}) {
    const Specimen layer(OpenModel(source, {{"B", {1, 2}}, {"T", {1, longest}}}), {2, 7});
    const std::string rows = absl::StrCat(" in 1..", 2 * longest);
    EXPECT_THAT(Outlines(layer.graph),
                ElementsAre(MatchesRegex(R"(\[n0, 96\] . \* .)" + rows),
                            absl::StrCat("[2, n0, n1, 16] B in 1..2 T in 1..", longest),
                            MatchesRegex(R"(\[n0, 32\] . \* .)" + rows)));
    for (const ir::Program& kernel : layer.graph.kernels)
      EXPECT_THAT(ir::Print(kernel), Not(ContainsRegex("[/%] n")));
    EXPECT_EQ(layer.Mismatch([&] { return layer.Execute(RunnableTargets()[0]).value(); }), "");
  }
}

TEST(OpenGraph, AnAwkwardExtentBecomesADimension) {
  const Specimen image(OpenModel(R"(
    kernel f(X: f32[H, W, 8], U: const f32[8, 8], V: const f32[8, 8]) -> (Y: f32[(H + 1) / 2, W - 2, 8]) {
      let Z[y < (H + 1) / 2, x < W - 2, o < 8] = sum[r < 3, c < 8](X[2 * y, x + r, c] * U[c, o])
      Y[y, x, o] = sum[c < 8](Z[y, x, c] * V[c, o])
    })",
                                 {{"H", {1, 9}}, {"W", {3, 12}}}),
                       {6, 5});
  EXPECT_THAT(Outlines(image.graph),
              ElementsAre(testing::_, MatchesRegex(R"(\[n0, 8\] .* in 1..50)")));
  EXPECT_THAT(image.graph.kernels[1].parameters, SizeIs(3));
  EXPECT_EQ(image.Mismatch([&] { return image.Interpret(); }), "");
}

TEST(OpenGraph, ASizeThatNoOperandGivesComesWithAnInputOfItsOwn) {
  const Specimen mean(OpenModel(R"(
    kernel f(X: f32[T], Z: f32[4]) -> (Y: f32[4]) { Y[i] = Z[i] / f32(T) })",
                                {{"T", {1, 9}}}),
                      {7});
  EXPECT_THAT(ir::Print(mean.graph.kernels[0]), HasSubstr("u8[n0]"));
  EXPECT_EQ(mean.Mismatch([&] { return mean.Interpret(); }), "");
  EXPECT_EQ(mean.Mismatch([&] { return mean.Execute(RunnableTargets()[0]).value(); }), "");
}

TEST(OpenGraph, TheStepsOfARecurrenceShareAKernel) {
  std::string body = "let T[t < 20, b < B, j < 8] = sum[k < 8](X[t, b, k] * W[k, j])\n";
  for (int n = 0; n < 20; ++n) {
    body += absl::Substitute(
        "let H$0[b < B, j < 8] = T[$1, b, j] + sum[k < 8](H$1[b, k] * W[k, j]) / 4\n", n + 1, n);
  }
  const Specimen steps(
      OpenModel(
          "kernel f(X: f32[20, B, 8], H0: f32[B, 8], W: const f32[8, 8]) -> (Y: f32[B, 8]) {" +
              body + "Y[b, j] = H20[b, j] }",
          {{"B", {1, 4}}}),
      {3});
  EXPECT_THAT(steps.graph.kernels, SizeIs(2));
  EXPECT_EQ(steps.Mismatch([&] { return steps.Execute(RunnableTargets()[0]).value(); }), "");
}

}  // namespace
}  // namespace hone
