#include "belfry/ops/attention_core.h"

#include <algorithm>
#include <cmath>

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/composite.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal {
namespace {

using Inputs = std::span<const Output>;

constexpr double kHidden = -INFINITY;
constexpr int64_t kBlock = 256;
constexpr int kGradientInputs = 6;

ResultTypes InferWith(const ShapeContext& c, int bias) {
  BELFRY_RETURN_IF_ERROR(CheckFloats(c));
  const Shape& q = c.shape(0);
  const Shape& k = c.shape(1);
  const Shape& v = c.shape(2);
  const auto has_heads = [](const Shape& x) { return x.rank() == 4 && x[2] > 0 && x[3] > 0; };
  if (!has_heads(q) || !has_heads(k) || !has_heads(v))
    return Invalid("it takes [batch, length, heads, size], not ", q, ", ", k, " and ", v);
  if (q[2] % k[2] != 0)
    return Invalid("the queries' ", q[2], " heads are no multiple of the keys' ", k[2]);
  BELFRY_RETURN_IF_ERROR(CheckShape(c, 1, {q[0], kAny, kAny, q[3]}, "the keys"));
  BELFRY_RETURN_IF_ERROR(CheckShape(c, 2, {k[0], k[1], k[2], kAny}, "the values"));
  const Shape scores = {q[0], q[2], q[1], k[1]};
  if (bias < std::ssize(c.inputs) &&
      (c.shape(bias).rank() != 4 || !BroadcastsTo(c.shape(bias), scores))) {
    return Invalid("the mask or bias ", c.shape(bias), " does not broadcast to the scores, ",
                   scores);
  }
  return std::vector<TensorType>{{c.dtype(0), {q[0], q[1], q[2], v[3]}},
                                 {c.dtype(0), {q[0], q[2], q[1], 1}}};
}

ResultTypes InferGradient(const ShapeContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const auto forward, InferWith(c, kGradientInputs));
  for (int input = 3; input < kGradientInputs; ++input)
    BELFRY_RETURN_IF_ERROR(CheckShape(c, input, forward[input == 4 ? 1 : 0].shape, "a result"));
  return std::vector(c.inputs.begin(), c.inputs.begin() + 3);
}

// Some of the queries, or of the keys.
struct Span {
  int64_t begin = 0;
  int64_t end = kToTheEnd;

  Output Of(const Output& x, int axis = 2) const {
    return begin == 0 && end == kToTheEnd ? x : Slice(x, axis, begin, end);
  }
};

Output ExchangeHeads(const Output& x) { return Transpose(x, {0, 2, 1, 3}); }
Output Joined(const Outputs& blocks) { return blocks.size() == 1 ? blocks[0] : Concat(blocks, 2); }

// Long sequences go in blocks of queries, so that only one block's scores exist at a time. The
// gradient computes them again, by blocks of queries for dq and by blocks of keys for dk and dv.
// In here tensors are [batch, heads, length, size].
class Attender {
 public:
  Attender(Inputs in, int bias, const Attrs& attrs)
      : key_heads_(in[1].shape()[2]),
        q_(ExchangeHeads(in[0]) * attrs.number("scale")),
        k_(ForEachHead(in[1])),
        v_(ForEachHead(in[2])),
        bias_(bias < std::ssize(in) ? in[bias] : Output()),
        causal_(attrs.integer("causal") != 0),
        scale_(attrs.number("scale")),
        is_long_(q_.shape()[0] != 0 && std::min(q_.shape()[2], k_.shape()[2]) > 2 * kBlock) {}

  // Dropout needs the whole of its mask in any case.
  Outputs Forward(double dropout) const {
    Outputs results;
    Outputs logarithms;
    for (const Span& queries : dropout > 0 ? std::vector<Span>(1) : BlocksOf(q_)) {
      const Span keys = KeysFor(queries);
      const Output scores = Scores(queries, keys);
      const Output largest = StopGradient(Max(scores, {3}, kKeepDims));
      const Output shift = Select(Equal(largest, kHidden), 0, largest);
      Output powers = Exp(scores - shift);
      const Output sum = Sum(powers, {3}, kKeepDims);
      const Output total = Select(sum, sum, 1);
      if (dropout > 0) powers = DropElements(powers, dropout);
      results.push_back(MatMul(powers, keys.Of(v_)) / total);
      logarithms.push_back(shift + Log(total));
    }
    return {ExchangeHeads(Joined(results)), Joined(logarithms)};
  }

  Outputs Backward(const Output& y, const Output& log_sums, const Output& gradient) const {
    const Output dy = ExchangeHeads(gradient);
    const Output means = ExchangeHeads(Sum(gradient * y, {3}, kKeepDims));
    Output weights;
    Output slopes;  // By the scores.
    const auto compute = [&](const Span& queries, const Span& keys) {
      const Output scores = Scores(queries, keys);
      weights = Exp(scores - queries.Of(log_sums));
      const Output block = queries.Of(dy);
      const Output by_weights = MatMul(block, keys.Of(v_), {.transpose_b = true});
      slopes = ScaledDifference(by_weights, queries.Of(means), weights);
    };
    Outputs dq;
    Outputs dk;
    Outputs dv;
    for (const Span& queries : BlocksOf(q_)) {
      compute(queries, KeysFor(queries));
      dq.push_back(MatMul(slopes, KeysFor(queries).Of(k_)));
    }
    for (const Span& keys : BlocksOf(k_)) {
      const Span queries = {causal_ && is_long_ ? std::min(keys.begin, q_.shape()[2] - 1) : 0};
      if (is_long_) compute(queries, keys);
      dk.push_back(MatMul(slopes, queries.Of(q_), {.transpose_a = true}));
      dv.push_back(MatMul(weights, queries.Of(dy), {.transpose_a = true}));
    }
    return {ExchangeHeads(Joined(dq) * scale_), OverEachGroup(Joined(dk)),
            OverEachGroup(Joined(dv))};
  }

 private:
  int64_t heads() const { return q_.shape()[1]; }

  Output ForEachHead(const Output& given) const {
    const Output x = ExchangeHeads(given);
    if (key_heads_ == heads()) return x;
    const Dims in = DimsOf(x);
    return Reshape(
        BroadcastTo(ExpandDims(x, 2), {in[0], key_heads_, heads() / key_heads_, in[2], in[3]}),
        {in[0], heads(), in[2], in[3]});
  }

  // Its gradient.
  Output OverEachGroup(const Output& x) const {
    const Dims in = DimsOf(x);
    return ExchangeHeads(
        Sum(Reshape(x, {in[0], key_heads_, heads() / key_heads_, in[2], in[3]}), {2}));
  }

  std::vector<Span> BlocksOf(const Output& x) const {
    if (!is_long_) return {Span()};
    std::vector<Span> blocks;
    for (int64_t begin = 0; begin < x.shape()[2]; begin += kBlock)
      blocks.push_back({begin, std::min(begin + kBlock, x.shape()[2])});
    return blocks;
  }

  Span KeysFor(const Span& queries) const {
    return causal_ && queries.end < k_.shape()[2] ? Span{0, queries.end} : Span();
  }

  Output Scores(const Span& queries, const Span& keys) const {
    const Output block = queries.Of(q_);
    Output scores = MatMul(block, keys.Of(k_), {.transpose_b = true});
    if (bias_) {
      const Output rows = bias_.shape()[2] == 1 ? bias_ : queries.Of(bias_);
      scores = scores + (bias_.shape()[3] == 1 ? rows : keys.Of(rows, 3));
    }
    if (!causal_) return scores;
    const Output last = Range(DimOf(scores, 2), scores.dtype()) + (queries.begin - keys.begin);
    const Output column = ExpandDims(last, 1);
    return Select(LessEqual(Range(DimOf(scores, 3), scores.dtype()), column), scores, kHidden);
  }

  int64_t key_heads_;
  Output q_;  // Scaled.
  Output k_;
  Output v_;
  Output bias_;
  bool causal_;
  double scale_;
  bool is_long_;
};

const OpDef kAttentionGrad = CompositeOp({
    .name = "AttentionGrad",
    .inputs = kGradientInputs,
    .optional_inputs = 1,
    .attrs = {{"causal", AttrKind::kInteger}, {"scale", AttrKind::kNumber}},
    .infer = InferGradient,
    .body =
        [](Inputs in, const Attrs& attrs) {
          return Attender(in, kGradientInputs, attrs).Backward(in[3], in[4], in[5]);
        },
    .recomputes = true,
});

Outputs AttentionGradients(const GradientContext& c, int result) {
  if (result != 0) return {};
  Outputs inputs(c.inputs.begin(), c.inputs.end());
  inputs.insert(inputs.begin() + 3,
                {c.output, AddComposite(*c.output.node().op, c.inputs, c.attrs, 1), c.gradient});
  return AddResults(kAttentionGrad, inputs, c.attrs, 3);
}

const OpDef kAttention = CompositeOp({
    .name = "Attention",
    .inputs = 3,
    .optional_inputs = 1,
    .attrs = {{"causal", AttrKind::kInteger}, {"scale", AttrKind::kNumber}},
    .infer = [](const ShapeContext& c) { return InferWith(c, 3); },
    .body = [](Inputs in, const Attrs& attrs) { return Attender(in, 3, attrs).Forward(0); },
    .gradients = AttentionGradients,
    .recomputes = true,
});

}  // namespace

Output Attend(std::span<const Output> inputs, bool causal, double scale, double dropout) {
  const Attrs attrs = {{"causal", int64_t{causal}}, {"scale", scale}};
  const Output result = AddComposite(kAttention, inputs, attrs);  // Checks the shapes.
  return dropout > 0 ? Attender(inputs, 3, attrs).Forward(dropout)[0] : result;
}

std::vector<const OpDef*> AttentionOps() { return {&kAttention, &kAttentionGrad}; }

}  // namespace belfry::internal
