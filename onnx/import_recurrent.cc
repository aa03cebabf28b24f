// LSTMs, GRUs and plain recurrent layers. The forms that PyTorch has become our own recurrence;
// the others are unrolled.
#include <algorithm>

#include "belfry/onnx/operators.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/recurrence.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

constexpr int64_t kMaxUnrolledSteps = 4096;

struct Cell {
  std::vector<int> gates;  // For each of ours, which of ONNX's it is.
  std::vector<std::string> activations;
  int states;
};

// Of one direction.
struct Weights {
  Output recurrent;
  Output bias;
};

Output Rearranged(const Output& x, const Cell& cell) {
  const Outputs parts = Split(x, static_cast<int>(cell.gates.size()), 0);
  Outputs ours;
  for (const int gate : cell.gates) ours.push_back(parts[gate]);
  return Concat(ours, 0);
}

// Of a plain layer, or of a GRU that resets before its product.
Output Step(const Output& gates, const Weights& weights, const Output& h, const Cell& cell) {
  const Output own = MatMul(h, weights.recurrent, {.transpose_b = true}) + weights.bias;
  if (cell.gates.size() == 1) return Tanh(gates + own);
  const Outputs switches = Split(Sigmoid(gates + own), 3, 1);
  const Output reset =
      MatMul(switches[0] * h, weights.recurrent, {.transpose_b = true}) + weights.bias;
  const Output candidate = Tanh(Split(gates + reset, 3, 1)[2]);
  return candidate + (h - candidate) * switches[1];
}

// Each state at each step.
Outputs Run(const Output& gates, const Weights& weights, Outputs state, const Cell& cell,
            bool is_ours) {
  if (is_ours) {
    state.insert(state.begin(), {gates, weights.recurrent, weights.bias});
    return Recur(state);
  }
  if (Fixed(DimOf(gates, 0), "the number of steps") > kMaxUnrolledSteps)
    Fail("it is past the limit of ", kMaxUnrolledSteps, " steps");
  for (const Output& step : Unstack(gates))
    state.push_back(Step(step, weights, state.back(), cell));
  return {Stack({state.begin() + 1, state.end()})};
}

void RequireUsualForm(Call& call, const Cell& cell, int directions, const Dim& steps) {
  std::vector<std::string> usual;
  for (int i = 0; i < directions; ++i)
    usual.insert(usual.end(), cell.activations.begin(), cell.activations.end());
  if (call.Has("activations") && call.Texts("activations") != usual)
    Fail("Belfry takes only its usual activations");
  if (call.Has(7) || call.Flag("input_forget")) Fail("Belfry has no peepholes or coupled gates");
  for (const Dim& length : call.Has(4) ? call.Sizes(4) : Dims()) {
    if (!AreSame(length, steps)) Fail("Belfry takes only sequences of the full length");
  }
}

Values Recurred(Call& call, const Cell& cell) {
  const bool is_batch_first = call.Flag("layout");
  const Order by_step = is_batch_first ? Order{1, 0, 2} : PlainOrder(3);
  const std::string direction = call.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  const Value given = call.In(0, 3, 3).Transposed(by_step);
  RequireUsualForm(call, cell, directions, given.dim(0));
  call.Ignore("hidden_size");
  const bool is_ours =
      cell.states == 2 || (cell.gates.size() == 3 && call.Flag("linear_before_reset"));
  const Output x = given.Plain();
  const Dim size = call.In(2, 3, 3).dim(2);
  std::vector<Outputs> results(1 + cell.states);
  for (int d = 0; d < directions; ++d) {
    const auto own = [&](const Value& all) { return Squeeze(Slice(all.Plain(), 0, d, d + 1), 0); };
    const Output forward = Rearranged(own(call.In(1, 3, 3)), cell);
    const Outputs biases =
        Split(call.Has(3) ? own(call.In(3)) : Fill({DimOf(forward, 0) * 2}, 0, x.dtype()), 2, 0);
    const Weights weights = {Rearranged(own(call.In(2)), cell), Rearranged(biases[1], cell)};
    Outputs state;
    for (int i = 0; i < cell.states; ++i)
      state.push_back(call.Has(5 + i) ? own(call.In(5 + i, 3, 3).Transposed(by_step))
                                      : Fill({DimOf(x, 1), size}, 0, x.dtype()));
    const bool reverses = d == 1 || direction == "reverse";
    const Output shares = MatMul(WithSize(reverses ? Flip(x, 0) : x, -1, forward.shape()[1]),
                                 forward, {.transpose_b = true});
    const Outputs steps = Run(shares + Rearranged(biases[0], cell), weights, state, cell, is_ours);
    results[0].push_back(reverses ? Flip(steps[0], 0) : steps[0]);
    for (int i = 0; i < cell.states; ++i) results[1 + i].push_back(Slice(steps[i], 0, -1));
  }
  Values values = {
      Value(Stack(results[0], 1)).Transposed(is_batch_first ? Order{2, 0, 1, 3} : PlainOrder(4))};
  for (int i = 0; i < cell.states; ++i)
    values.push_back(Value(Concat(results[1 + i], 0)).Transposed(by_step));
  return values;
}

Operator Layer(std::string_view name, Cell cell) {
  return {.name = name,
          .import = [cell = std::move(cell)](Call& call) { return Recurred(call, cell); },
          .folded_inputs = 0};
}

}  // namespace

Operators RecurrentOperators() {
  return {Layer("LSTM", {{0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"}, 2}),
          Layer("GRU", {{1, 0, 2}, {"Sigmoid", "Tanh"}, 1}), Layer("RNN", {{0}, {"Tanh"}, 1})};
}

}  // namespace belfry::internal::importing
