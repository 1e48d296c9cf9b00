// Recurrent layers, unrolled over time.
#include "core/onnx/elementwise.h"
#include "core/onnx/operators.h"
#include "core/onnx/views.h"

namespace hone::onnx {
namespace {

constexpr int64_t kMaxTimeSteps = 4096;

enum RecurrentInput : uint8_t {
  kSequence,
  kWeights,
  kRecurrence,
  kBias,
  kLengths,
  kFirstState,
  kPeepholes = 7
};

// One time step in one direction. States have the shape [batch, width].
struct Cell {
  // Gate `gate`'s share of the input, with its bias.
  Expr Input(int gate, const Index& i) const { return inputs({time, i[0], i[1] + gate * width}); }

  // The shares of `state` in `count` gates, with their biases.
  Value Recur(const Value& state, int first, int count) const {
    Value sum = call.build.Reduce(
        Op::kAdd, inputs.type, {state.shape[0], count * width}, {width},
        [&](const Index& i, const Index& k) {
          return state({i[0], k[0]}) * call[kRecurrence]({direction, i[1] + first * width, k[0]});
        });
    if (!call.Has(kBias)) return sum;
    return call.build.Map(sum.type, sum.shape, [&](const Index& i) {
      return sum(i) + call[kBias]({direction, i[1] + inputs.shape[2] + first * width});
    });
  }

  Expr Gate(int gate, const Value& recurred, const Index& i) const {
    return Input(gate, i) + recurred({i[0], i[1] + gate * width});
  }

  Expr Activate(int position, const Expr& x) const {
    const std::string& name = activations[position];
    if (name == "Sigmoid") return Logistic(x);
    if (name == "Relu") return Max(x, Zero(x->type));
    if (name != "Tanh") Refuse("its activation '%s' is not supported", Printable(name));
    return Apply(Op::kTanh, x);
  }

  Value State(Element element) const {
    return call.build.Map(inputs.type, {inputs.shape[1], width}, element);
  }

  const Call& call;
  std::vector<std::string> activations;
  Value inputs;  // [time, batch, gates * width]
  int64_t width;
  int64_t direction;
  int64_t time = 0;
};

struct Layer {
  int gates;
  int states;  // The first is the hidden one.
  std::vector<std::string> activations;
  Results (*step)(const Cell&, const Results& states);
};

Results PlainStep(const Cell& cell, const Results& states) {
  const Value recurred = cell.Recur(states[0], 0, 1);
  return {cell.State([&](const Index& i) { return cell.Activate(0, cell.Gate(0, recurred, i)); })};
}

Results GruStep(const Cell& cell, const Results& states) {
  const Value& hidden = states[0];
  const Value recurred = cell.Recur(hidden, 0, 2);
  const auto gate = [&](int n, const Index& i) {
    return cell.Activate(0, cell.Gate(n, recurred, i));
  };
  const bool resets_last = cell.call.Flag("linear_before_reset");
  const Value carried = cell.Recur(
      resets_last ? hidden : cell.State([&](const Index& i) { return gate(1, i) * hidden(i); }), 2,
      1);
  return {cell.State([&](const Index& i) {
    const Expr fresh =
        cell.Activate(1, cell.Input(2, i) + (resets_last ? gate(1, i) * carried(i) : carried(i)));
    return fresh + gate(0, i) * (hidden(i) - fresh);
  })};
}

Results LstmStep(const Cell& cell, const Results& states) {
  const Call& call = cell.call;
  const Value recurred = cell.Recur(states[0], 0, 4);
  const auto gate = [&](int n, const Value& memory, const Index& i) {
    const Expr sum = cell.Gate(n, recurred, i);
    if (!call.Has(kPeepholes)) return cell.Activate(0, sum);
    const Value& peepholes = call.Shaped(kPeepholes, {call[kWeights].shape[0], 3 * cell.width});
    return cell.Activate(0, sum + peepholes({cell.direction, i[1] + n * cell.width}) * memory(i));
  };
  const Value memory = cell.State([&](const Index& i) {
    const Expr input = gate(0, states[1], i);
    const Expr forget = call.Flag("input_forget") ? 1.0 - input : gate(2, states[1], i);
    return forget * states[1](i) + input * cell.Activate(1, cell.Gate(3, recurred, i));
  });
  return {
      cell.State([&](const Index& i) { return gate(1, memory, i) * cell.Activate(2, memory(i)); }),
      memory};
}

// The hidden states, [time, 1, batch, width], then each last state, [1, batch, width].
Results RunDirection(const Layer& layer, Cell cell, Results states, bool backwards) {
  const Call& call = cell.call;
  const int64_t steps = cell.inputs.shape[0].most();
  const Shape shape = states[0].shape;
  Results history(steps);
  for (int64_t step = 0; step < steps; ++step) {
    cell.time = backwards ? steps - 1 - step : step;
    const Results next = layer.step(cell, states);
    const auto unless_ended = [&](const Value& value, const Value& otherwise) {
      if (!call.Has(kLengths)) return value;
      return cell.State([&](const Index& i) {
        const Expr length = Cast(Type::kI64, call.Shaped(kLengths, {shape[0]})({i[0]}));
        return Select(Less(cell.time, length), value(i), otherwise(i));
      });
    };
    const Value nothing{next[0].type, shape, -1, Zero(next[0].type)};
    history[cell.time] = Reshaped(call.build, unless_ended(next[0], nothing), Join({1, 1}, shape));
    for (int n = 0; n < layer.states; ++n) states[n] = unless_ended(next[n], states[n]);
  }
  Results results = {Concatenated(call.build, history, 0)};
  for (const Value& state : states)
    results.push_back(Reshaped(call.build, state, Join({1}, shape)));
  return results;
}

Results RunLayer(const Call& call, const Layer& layer) {
  Builder& build = call.build;
  const bool batch_first = call.Flag("layout");
  const auto in_layout = [&](const Value& value) {
    Require(value.rank() == 3, "its sequence and its states must have rank 3");
    return batch_first ? Transposed(build, value, {1, 0, 2}) : value;
  };
  const Value x = in_layout(call.Floats(kSequence));
  const int64_t steps = x.shape[0].Fixed("count of time steps");
  Require(x.size() != 0 && steps <= kMaxTimeSteps, "it must have from 1 to %d time steps",
          kMaxTimeSteps);
  const std::string_view heading =
      call.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = heading == "bidirectional" ? 2 : 1;
  const int64_t width = call.Ranked(kRecurrence, 3).shape[2].Fixed("hidden size");
  const int64_t rows = layer.gates * width;
  Require(call.Integer("hidden_size", width) == width, "its hidden_size does not fit its weights");
  call.Shaped(kWeights, {directions, rows, x.shape[2]});
  call.Shaped(kRecurrence, {directions, rows, width});
  if (call.Has(kBias)) call.Shaped(kBias, {directions, 2 * rows});
  const Attribute* named = call.Find("activations", Attribute::Kind::kText);
  const int each = static_cast<int>(layer.activations.size());
  Require(named == nullptr || std::ssize(named->texts) >= directions * each,
          "it has too few activations");

  const Type type = Computed(x.type);
  const Shape state = {x.shape[1], width};
  std::vector<Results> parts(1 + layer.states);
  for (int direction = 0; direction < directions; ++direction) {
    const Value sum = build.Reduce(
        Op::kAdd, type, With(x.shape, 2, rows), {x.shape[2]}, [&](const Index& i, const Index& k) {
          return x(With(i, 2, k[0])) * call[kWeights]({direction, i[2], k[0]});
        });
    const Value inputs = !call.Has(kBias) ? sum : build.Map(type, sum.shape, [&](const Index& i) {
      return sum(i) + call[kBias]({direction, i[2]});
    });
    Results states(layer.states, {type, state, -1, Zero(type)});
    for (int n = 0; n < layer.states; ++n) {
      if (!call.Has(kFirstState + n)) continue;
      const Value first = in_layout(call[kFirstState + n]);
      if (const Shape wanted = Join({directions}, state); first.shape != wanted)
        Refuse("its initial state has shape %s, not %s", Text(first.shape), Text(wanted));
      states[n] =
          build.Map(type, state, [&](const Index& i) { return first(Chain({direction}, i)); });
    }
    const Cell cell{call,
                    named != nullptr ? From(named->texts, direction * each) : layer.activations,
                    inputs, width, direction};
    const Results results =
        RunDirection(layer, cell, states, direction == 1 || heading == "reverse");
    for (size_t n = 0; n < parts.size(); ++n) parts[n].push_back(build.Convert(x.type, results[n]));
  }
  const Value history = Concatenated(build, parts[0], 1);
  Results results = {batch_first ? Transposed(build, history, {2, 0, 1, 3}) : history};
  for (const Results& last : From(parts, 1))
    results.push_back(in_layout(Concatenated(build, last, 0)));
  return results;
}

Results Rnn(const Call& call) { return RunLayer(call, {1, 1, {"Tanh"}, PlainStep}); }
Results Gru(const Call& call) { return RunLayer(call, {3, 1, {"Sigmoid", "Tanh"}, GruStep}); }
Results Lstm(const Call& call) {
  return RunLayer(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, LstmStep});
}

}  // namespace

Operators RecurrentOperators() {
  constexpr std::string_view kNote =
      "Unrolled, up to 4,096 steps. Activations: Sigmoid, Tanh and Relu";
  static constexpr Operator kRows[] = {
      {"GRU", Gru, 6, "activations direction hidden_size layout linear_before_reset", kNote, 7},
      {"LSTM", Lstm, 8, "activations direction hidden_size input_forget layout", kNote, 7},
      {"RNN", Rnn, 6, "activations direction hidden_size layout", kNote, 7},
  };
  return kRows;
}

}  // namespace hone::onnx
