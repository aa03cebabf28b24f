#include "belfry/ops/recurrence.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/recurrent_cells.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal {
namespace {

using Inputs = std::span<const Output>;

constexpr int kFirstState = 3;

// The results are those of RecurOnce(), for all steps.
ResultTypes InferRecurrence(const ShapeContext& c) {
  BELFRY_RETURN_IF_ERROR(CheckFloats(c));
  const int states = static_cast<int>(c.inputs.size()) - kFirstState;
  const Shape& h = c.shape(kFirstState);
  if (h.rank() != 2 || h[1] < 1) return Invalid("a state is [batch, size], not ", h);
  const int64_t width = (states + 2) * h[1];
  BELFRY_RETURN_IF_ERROR(CheckShape(c, 0, {kAny, h[0], width}, "the gates"));
  BELFRY_RETURN_IF_ERROR(CheckShape(c, 1, {width, h[1]}, "the weights"));
  BELFRY_RETURN_IF_ERROR(CheckShape(c, 2, {width}, "the bias"));
  BELFRY_RETURN_IF_ERROR(CheckShape(c, kFirstState + states - 1, h, "a state"));
  const Shape& gates = c.shape(0);
  if (gates[0] == 0 || gates[0] > kMaxRecurrentSteps)
    return Invalid("it takes 1 to ", kMaxRecurrentSteps, " steps, not ", gates[0]);
  std::vector<TensorType> types(states, {c.dtype(0), {gates[0], gates[1], h[1]}});
  types.push_back({c.dtype(0), {gates[0], gates[1], width}});
  return types;
}

Output StepOf(const Output& all, int64_t step) { return Squeeze(Slice(all, 0, step, step + 1), 0); }

Outputs Unroll(Inputs in, const Attrs& /*attrs*/) {
  Outputs state(in.begin() + kFirstState, in.end());
  std::vector<Outputs> steps(state.size() + 1);
  for (int64_t step = 0; step < in[0].shape()[0]; ++step) {
    state = RecurOnce(StepOf(in[0], step), in[1], in[2], state);
    for (size_t i = 0; i < state.size(); ++i) steps[i].push_back(state[i]);
    state.pop_back();
  }
  Outputs results;
  for (const Outputs& each : steps) results.push_back(Stack(each));
  return results;
}

// RecurrenceGrad takes the inputs of Recurrence, its results, and the gradient of the result that
// its attribute "of" names.
constexpr int StatesAmong(size_t inputs) { return static_cast<int>(inputs - kFirstState - 2) / 2; }

ResultTypes InferRecurrenceGradient(const ShapeContext& c) {
  const int states = StatesAmong(c.inputs.size());
  const int own = kFirstState + states;
  const int64_t of = c.attrs.integer("of");
  if (std::ssize(c.inputs) != own + states + 2 || of < 0 || of >= states)
    return Invalid("its inputs are those of no recurrence");
  BELFRY_RETURN_IF_ERROR(CheckFloats(c));
  BELFRY_ASSIGN_OR_RETURN(auto results, InferRecurrence({c.inputs.first(own), c.attrs}));
  results.push_back(results[0]);
  for (int i = 0; i < std::ssize(results); ++i)
    BELFRY_RETURN_IF_ERROR(CheckShape(c, own + i, results[i].shape, "a result"));
  return std::vector(c.inputs.begin(), c.inputs.begin() + own);
}

// Back through time. The weights' gradient is one product over all steps.
Outputs UnrollBackwards(Inputs in, const Attrs& attrs) {
  const int states = StatesAmong(in.size());
  const bool is_lstm = states == 2;
  const Inputs first = in.subspan(kFirstState, states);
  const Inputs results = in.subspan(kFirstState + states, states + 1);
  const int64_t count = in[0].shape()[0];
  Outputs carried(states, ZerosLike(first[0]));
  Outputs by_input(count);
  Outputs by_state(count);
  for (int64_t step = count - 1; step >= 0; --step) {
    Output& given = carried[attrs.integer("of")];
    given = given + StepOf(in.back(), step);
    const Output before = step == 0 ? first.back() : StepOf(results[states - 1], step - 1);
    const Output kept = StepOf(results.back(), step);
    const Outputs cell =
        is_lstm ? AddResults(kLstmCellGrad, Outputs{kept, before, carried[0], carried[1]}, {}, 2)
                : AddResults(kGruCellGrad, Outputs{StepOf(in[0], step), kept, before, carried[0]},
                             {}, 3);
    by_input[step] = cell[0];
    by_state[step] = cell[is_lstm ? 0 : 1];
    const Output through_weights = MatMul(by_state[step], in[1]);
    carried = is_lstm ? Outputs{through_weights, cell[1]} : Outputs{through_weights + cell[2]};
  }
  const Output gates = Stack(by_input);
  const Output rows = Reshape(is_lstm ? gates : Stack(by_state), {-1, in[1].shape()[0]});
  const Output earlier = Concat({ExpandDims(first[0], 0), Slice(results[0], 0, 0, count - 1)}, 0);
  Outputs gradients = {
      gates, MatMul(rows, Reshape(earlier, {-1, in[1].shape()[1]}), {.transpose_a = true}),
      Sum(rows, {0})};
  gradients.insert(gradients.end(), carried.begin(), carried.end());
  return gradients;
}

const OpDef kRecurrenceGrad = CompositeOp({.name = "RecurrenceGrad",
                                           .inputs = 7,
                                           .optional_inputs = 2,
                                           .attrs = {{"of", AttrKind::kInteger}},
                                           .infer = InferRecurrenceGradient,
                                           .body = UnrollBackwards});

Outputs RecurrenceGradients(const GradientContext& c, int result) {
  const int own = static_cast<int>(c.inputs.size());
  const int states = own - kFirstState;
  if (result == states) return {};
  Outputs inputs = AddResults(*c.output.node().op, c.inputs, c.attrs, states + 1);
  inputs.insert(inputs.begin(), c.inputs.begin(), c.inputs.end());
  inputs.push_back(c.gradient);
  return AddResults(kRecurrenceGrad, inputs, {{"of", int64_t{result}}}, own);
}

const OpDef kRecurrence = CompositeOp({.name = "Recurrence",
                                       .inputs = kFirstState + 1,
                                       .optional_inputs = 1,
                                       .infer = InferRecurrence,
                                       .body = Unroll,
                                       .gradients = RecurrenceGradients});

}  // namespace

Outputs Recur(const Outputs& inputs) {
  return AddResults(kRecurrence, inputs, {}, static_cast<int>(inputs.size()) - kFirstState);
}

Outputs RecurOnce(const Output& gates, const Output& weights, const Output& bias,
                  std::span<const Output> state) {
  const Output own = MatMul(state[0], weights, {.transpose_b = true}) + bias;
  if (state.size() == 1) return {AddComposite(kGruCell, Outputs{gates, own, state[0]}), own};
  const Output sum = gates + own;
  Outputs results = AddResults(kLstmCell, Outputs{sum, state[1]}, {}, 2);
  results.push_back(sum);
  return results;
}

std::vector<const OpDef*> RecurrenceOps() { return {&kRecurrence, &kRecurrenceGrad}; }

}  // namespace belfry::internal
