// Attention: as ONNX's operator, and as exporters spell it out. ONNX has the heads before the
// positions, and we after them.
#include "belfry/graph/graph_data.h"
#include "belfry/onnx/operators.h"
#include "belfry/ops/attention_ops.h"
#include "belfry/ops/composite.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

const Order kByPosition = {0, 2, 1, 3};

bool IsSoftmax(const Output& x) {
  return x.op() == "belfry.Softmax" && x.node().attrs.integer("log") == 0;
}

std::optional<double> ScalarIn(const Output& x) {
  if (x.op() != "Constant" || x.shape().num_elements() != 1) return std::nullopt;
  return x.node().attrs.tensor("value").At(0);
}

// Takes the constant factors off `x`, and into `scale`.
Output Unscaled(Output x, double& scale) {
  while ((x.op() == "Mul" || x.op() == "Div") && ScalarIn(InputOf(x, 1)) &&
         InputOf(x, 0).rank() == x.rank()) {
    scale = x.op() == "Mul" ? scale * *ScalarIn(InputOf(x, 1)) : scale / *ScalarIn(InputOf(x, 1));
    x = InputOf(x, 0);
  }
  return x;
}

// Attention gives zeros for a query that sees no key, as Where(IsNaN(weights), 0, weights) asks.
Output Unguarded(const Output& weights) {
  if (weights.op() != "Select" || ScalarIn(InputOf(weights, 1)) != 0) return weights;
  const Output inner = InputOf(weights, 2);
  if (InputOf(weights, 0).op() != "BroadcastTo") return weights;
  const Output watched = InputOf(InputOf(weights, 0), 0);
  if (watched.op() != "Equal" || ScalarIn(InputOf(watched, 1)) != 0) return weights;
  const Output is_finite = InputOf(watched, 0);
  return is_finite.op() == inner.op() && is_finite != inner &&
                 is_finite.node().inputs == inner.node().inputs && IsSoftmax(inner)
             ? inner
             : weights;
}

bool HasKnownHeads(const Value& x) { return x.rank() == 4 && x.shape()[1] > 0 && x.shape()[3] > 0; }

// [batch, length, heads, size]
Output HeadsOf(Call& call, size_t input, const char* count) {
  const Value& x = call.In(input, 3, 4);
  const int64_t heads =
      call.Integer(count, x.rank() == 4 ? std::optional<int64_t>(0) : std::nullopt);
  if (x.rank() == 4) return x.As(kByPosition);
  return Reshape(x.Plain(), {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

Value LikeInput(const Output& heads, const Value& input) {
  if (input.rank() == 4) return {heads, kByPosition};
  const Dims dims = DimsOf(heads);
  return Reshape(heads, {dims[0], dims[1], dims[2] * dims[3]});
}

Values Attended(Call& call) {
  if (call.Has(6)) Fail("Belfry does not take its input nonpad_kv_seqlen");
  if (call.Number("softcap", 0) != 0) Fail("Belfry does not take its attribute softcap");
  call.Ignore("qk_matmul_output_mode");  // For an output that we lack.
  call.Ignore("softmax_precision");
  const Output queries = HeadsOf(call, 0, "q_num_heads");
  Output keys = HeadsOf(call, 1, "kv_num_heads");
  Output values = HeadsOf(call, 2, "kv_num_heads");
  AttentionOptions options{.causal = call.Flag("is_causal")};
  if (call.Has("scale")) options.scale = call.Number("scale", 1);
  if (call.Has(4) || call.Has(5)) {
    if (options.causal)
      Fail("Belfry does not take is_causal with earlier keys, whose meaning ONNX has changed");
    keys = Concat({call.In(4, 4, 4).As(kByPosition), keys}, 1);
    values = Concat({call.In(5, 4, 4).As(kByPosition), values}, 1);
  }
  if (call.Has(3)) {
    const Value& mask = call.In(3, 1, 4);
    if (mask.shape()[-1] == 1 && keys.shape()[1] != 1 && call.version > 23)
      Fail("its mask must have an entry for each key");
    (IsFloat(mask.dtype()) ? options.bias : options.mask) = mask.Plain();
  }
  return {LikeInput(Attention(queries, keys, values, options), call.In(0)),
          {keys, kByPosition},
          {values, kByPosition}};
}

Values Rotated(Call& call) {
  const Output x = HeadsOf(call, 0, "num_heads");
  const int64_t size = Fixed(DimOf(x, 3), "the size of a head");
  const int64_t given = call.Integer("rotary_embedding_dim", 0);
  const int64_t half = (given == 0 ? size : given) / 2;
  const auto table = [&](size_t input) {
    return ExpandDims(call.Has(3) ? Gather(call.Plain(input), call.Plain(3)) : call.Plain(input),
                      2);
  };
  const Output cos = table(1);
  const Output sin = table(2);
  const bool interleaved = call.Flag("interleaved");
  const Output first = interleaved ? Slice(x, 3, 0, 2 * half, 2) : Slice(x, 3, 0, half);
  const Output second = interleaved ? Slice(x, 3, 1, 2 * half, 2) : Slice(x, 3, half, 2 * half);
  const std::vector<Output> turned = {AddN({cos * first, -(sin * second)}),
                                      AddN({sin * first, cos * second})};
  Dims dims = DimsOf(x);
  dims[3] = 2 * half;
  return {LikeInput(
      Concat({Reshape(Stack(turned, interleaved ? 4 : 3), dims), Slice(x, 3, 2 * half)}, 3),
      call.In(0))};
}

}  // namespace

// A softmax's second result tells whether each row's largest logit is finite.
Output NansOf(const Output& x) {
  if (!IsSoftmax(x)) return IsNan(x);
  const Output is_finite = AddComposite(*x.node().op, Outputs{InputOf(x, 0)}, x.node().attrs, 1);
  return BroadcastTo(Equal(is_finite, 0), DimsOf(x));
}

Value FusedAttention(const Value& weights, const Value& values) {
  if (!weights.is_computed() || weights.order() != PlainOrder(4) || !HasKnownHeads(values))
    return {};
  const Output softmax = Unguarded(weights.Stored());
  if (!IsSoftmax(softmax)) return {};
  AttentionOptions options;
  Output scores = InputOf(softmax, 0);
  if (scores.op() == "Add") {
    options.bias = InputOf(scores, 1);
    scores = InputOf(scores, 0);
  }
  double scale = 1;
  scores = Unscaled(scores, scale);
  if (scores.op() != "MatMul" || scores.rank() != 4 ||
      (options.bias && !BroadcastsTo(options.bias.shape(), scores.shape())))
    return {};
  const auto operand = [&](int index, bool is_exchanged) {
    const Value x = Untransposed(InputOf(scores, index));
    const Output unscaled = Unscaled(x.Stored(), scale);
    return Value(unscaled, x.order()).Transposed(is_exchanged ? Order{0, 1, 3, 2} : PlainOrder(4));
  };
  const Value queries = operand(0, scores.node().attrs.integer("transpose_a") != 0);
  const Value keys = operand(1, scores.node().attrs.integer("transpose_b") == 0);
  const Shape leading = queries.shape().Subshape(0, 2);
  if (!HasKnownHeads(queries) || !HasKnownHeads(keys) || keys.shape().Subshape(0, 2) != leading ||
      values.shape().Subshape(0, 2) != leading)
    return {};
  options.scale = scale;
  const std::vector<Output> in = {queries.As(kByPosition), keys.As(kByPosition),
                                  values.As(kByPosition)};
  return {Attention(in[0], in[1], in[2], options), kByPosition};
}

Operators AttentionOperators() { return {{"Attention", Attended}, {"RotaryEmbedding", Rotated}}; }

}  // namespace belfry::internal::importing
