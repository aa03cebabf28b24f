#include "belfry/ops/attention_ops.h"

#include <cmath>

#include "belfry/graph/build_state.h"
#include "belfry/ops/attention_core.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::Fail;

constexpr double kHidden = -INFINITY;

void RequireHeads(const Output& x, std::string_view what) {
  if (x.rank() != 4 || !IsFloat(x.dtype()) || x.shape()[2] < 1 || x.shape()[3] < 1) {
    Fail(what, " must be floats [batch, length, heads, size], the last two known, not ", x.type());
  }
}

// All that hides or favours keys, as one tensor of the scores' rank; empty if there is nothing.
Output BiasOf(const AttentionOptions& options, const Shape& scores, DType dtype) {
  std::vector<Output> terms;
  const auto fitted = [&](Output x, std::string_view what) {
    if (!internal::BroadcastsTo(x.shape(), scores)) {
      Fail(what, " ", x.shape(), " does not broadcast to [batch, heads, queries, keys], ", scores);
    }
    while (x.rank() < scores.rank()) x = ExpandDims(x, 0);
    return x;
  };
  const auto hide = [&](const Output& is_hidden) {
    terms.push_back(Select(Cast(is_hidden, dtype), kHidden, 0));
  };
  if (const Output& padding = options.key_padding) {
    if (!padding.shape().IsCompatibleWith({scores[0], scores[3]})) {
      Fail("the key padding must be [batch, keys], ", Shape{scores[0], scores[3]}, ", not ",
           padding.shape());
    }
    hide(Reshape(NotEqual(padding, 0), {DimOf(padding, 0), 1, 1, DimOf(padding, 1)}));
  }
  if (options.mask) hide(Equal(fitted(options.mask, "the mask"), 0));
  if (options.bias) terms.push_back(fitted(options.bias, "the bias"));
  return terms.empty() ? Output() : AddN(terms);
}

}  // namespace

Output Attention(Input queries, Input keys, Input values, const AttentionOptions& options) {
  const CallSite site(queries);
  RequireHeads(queries, "the queries");
  RequireHeads(keys, "the keys");
  RequireHeads(values, "the values");
  if (!(options.dropout >= 0 && options.dropout < 1))
    Fail("the dropout must be at least 0 and below 1, not ", options.dropout);
  const Shape& q = queries.shape();
  std::vector<Output> inputs = {queries, keys, values};
  if (const Output bias = BiasOf(options, {q[0], q[2], q[1], keys.shape()[1]}, queries.dtype()))
    inputs.push_back(bias);
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q[3])));
  return internal::Attend(inputs, options.causal, scale, options.dropout);
}

Output Rotary(Input x, const RotaryOptions& options) {
  const CallSite site(x);
  RequireHeads(x, "what Rotary turns");
  const int64_t size = x.shape()[3];
  if (size % 2 != 0 || !(options.base > 0))
    Fail("Rotary needs an even size and a positive base, not ", size, " and ", options.base);
  const Output positions = options.positions ? options.positions : Range(DimOf(x, 1), x.dtype());
  if (positions.rank() == 0 || !internal::BroadcastsTo(positions.shape(), x.shape().Subshape(0, 2)))
    Fail("the positions in ", x.shape(), " must be [length] or [batch, length], not ",
         positions.shape());

  // The first of a pair turns the other way, so that each just adds its partner times a sine.
  std::vector<double> speeds;
  for (int64_t i = 0; i < size; ++i) {
    const int64_t pair = options.interleaved ? i / 2 : i % (size / 2);
    const bool is_first = options.interleaved ? i % 2 == 0 : i < size / 2;
    speeds.push_back((is_first ? -1 : 1) * std::pow(options.base, -2.0 * pair / size));
  }
  Dims dims = DimsOf(positions);
  dims.insert(dims.end(), {1, 1});
  const Output column = Reshape(Cast(positions, x.dtype()), dims);
  const Output angles = column * Constant(Tensor::Of({size}, speeds).Cast(x.dtype()));
  const std::vector<Output> halves = Split(Reshape(x, {-1, options.interleaved ? 2 : size}), 2, 1);
  const Output partners = Reshape(Concat({halves[1], halves[0]}, 1), DimsOf(x));
  return AddN({x * Cos(angles), partners * Sin(angles)});
}

}  // namespace belfry
