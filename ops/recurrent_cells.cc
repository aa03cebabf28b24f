#include "belfry/ops/recurrent_cells.h"

#include "belfry/base/status.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_lists.h"

namespace belfry::internal {
namespace {

using Inputs = std::span<const Output>;

// By the width of each input and result, in states. The last input is one.
std::function<ResultTypes(const ShapeContext&)> Widths(Integers inputs, Integers results) {
  return [inputs = std::move(inputs),
          results = std::move(results)](const ShapeContext& c) -> ResultTypes {
    BELFRY_RETURN_IF_ERROR(CheckFloats(c));
    const Shape& state = c.inputs.back().shape;
    if (state.rank() != 2 || state[1] < 1) return Invalid("a state is [batch, size], not ", state);
    for (int i = 0; i < std::ssize(inputs); ++i)
      BELFRY_RETURN_IF_ERROR(CheckShape(c, i, {state[0], inputs[i] * state[1]}, "an input"));
    std::vector<TensorType> types;
    for (const int64_t width : results) types.push_back({c.dtype(0), {state[0], width * state[1]}});
    return types;
  };
}

Output BySigmoid(const Output& gradient, const Output& y) { return gradient * (y - Square(y)); }
Output ByTanh(const Output& gradient, const Output& y) { return gradient * (1 - Square(y)); }

struct LstmStep {
  explicit LstmStep(Inputs in)
      : parts(Split(in[0], 4, 1)),
        input(Sigmoid(parts[0])),
        forget(Sigmoid(parts[1])),
        candidate(Tanh(parts[2])),
        output(Sigmoid(parts[3])),
        cell(AddN({forget * in[1], input * candidate})),
        squashed(Tanh(cell)) {}

  Outputs parts;
  Output input;
  Output forget;
  Output candidate;
  Output output;
  Output cell;
  Output squashed;
};

struct GruStep {
  explicit GruStep(Inputs in)
      : from_input(Split(in[0], 3, 1)),
        from_state(Split(in[1], 3, 1)),
        reset(Sigmoid(from_input[0] + from_state[0])),
        update(Sigmoid(from_input[1] + from_state[1])),
        candidate(Tanh(from_input[2] + reset * from_state[2])) {}

  Outputs from_input;
  Outputs from_state;
  Output reset;
  Output update;
  Output candidate;
};

Outputs LstmGradients(Inputs in, const Attrs& /*attrs*/) {
  const LstmStep s(in);
  const Output cell = in[3] + ByTanh(in[2] * s.output, s.squashed);
  return {Concat({BySigmoid(cell * s.candidate, s.input), BySigmoid(cell * in[1], s.forget),
                  ByTanh(cell * s.input, s.candidate), BySigmoid(in[2] * s.squashed, s.output)},
                 1),
          cell * s.forget};
}

Outputs GruGradients(Inputs in, const Attrs& /*attrs*/) {
  const GruStep s(in);
  const Output candidate = ByTanh(in[3] * (1 - s.update), s.candidate);
  const Output reset = BySigmoid(candidate * s.from_state[2], s.reset);
  const Output update = BySigmoid(in[3] * (in[2] - s.candidate), s.update);
  return {Concat({reset, update, candidate}, 1), Concat({reset, update, candidate * s.reset}, 1),
          in[3] * s.update};
}

}  // namespace

const OpDef kLstmCell = CompositeOp({
    .name = "LstmCell",
    .inputs = 2,
    .infer = Widths({4, 1}, {1, 1}),
    .body =
        [](Inputs in, const Attrs& /*attrs*/) {
          const LstmStep s(in);
          return Outputs{s.output * s.squashed, s.cell};
        },
});

const OpDef kLstmCellGrad = CompositeOp({.name = "LstmCellGrad",
                                         .inputs = 4,
                                         .infer = Widths({4, 1, 1, 1}, {4, 1}),
                                         .body = LstmGradients});

const OpDef kGruCell = CompositeOp({
    .name = "GruCell",
    .inputs = 3,
    .infer = Widths({3, 3, 1}, {1}),
    .body =
        [](Inputs in, const Attrs& /*attrs*/) {
          const GruStep s(in);
          return Outputs{s.candidate + s.update * (in[2] - s.candidate)};
        },
});

const OpDef kGruCellGrad = CompositeOp({.name = "GruCellGrad",
                                        .inputs = 4,
                                        .infer = Widths({3, 3, 1, 1}, {3, 3, 1}),
                                        .body = GruGradients});

std::vector<const OpDef*> CellOps() {
  return {&kLstmCell, &kLstmCellGrad, &kGruCell, &kGruCellGrad};
}

}  // namespace belfry::internal
