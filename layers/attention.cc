#include "belfry/layers/attention.h"

#include <array>

#include "belfry/graph/build_state.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/initializers.h"
#include "belfry/layers/layer.h"
#include "belfry/layers/layer_internal.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/pointwise.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::Fail;
using Triple = std::array<Output, 3>;  // For the queries, the keys and the values.

Triple Projected(const Triple& sources, int64_t size, int64_t key_width, bool has_bias) {
  const DType dtype = sources[0].dtype();
  const int64_t width = sources[0].shape()[2];
  const std::array<int64_t, 4> bounds = {0, width, width + key_width, width + 2 * key_width};
  const bool is_packed = sources[1].shape()[2] == width && sources[2].shape()[2] == width;
  const Output packed =
      is_packed ? GetWeight("in_proj_weight", {bounds[3], width}, {GlorotUniformInit(), dtype})
                : Output();
  const Output bias =
      has_bias ? GetWeight("in_proj_bias", {bounds[3]}, {.dtype = dtype}) : Output();
  Triple heads;
  for (int i = 0; i < 3; ++i) {
    const Output& x = sources[i];
    const int64_t rows = bounds[i + 1] - bounds[i];
    const Output weight = is_packed ? Slice(packed, 0, bounds[i], bounds[i + 1])
                                    : GetWeight("qkv"[i] + std::string("_proj_weight"),
                                                {rows, x.shape()[2]}, {GlorotUniformInit(), dtype});
    Output y = MatMul(x, weight, {.transpose_b = true});
    if (bias) y = y + Slice(bias, 0, bounds[i], bounds[i + 1]);
    heads[i] = Reshape(y, {DimOf(x, 0), DimOf(x, 1), rows / size, size});
  }
  return heads;
}

Output BuildAttention(const Output& x, int64_t heads, const MultiHeadOptions& options) {
  const Output keys = options.keys ? options.keys : x;
  const Triple sources = {x, keys, options.values ? options.values : keys};
  for (const Output& source : sources) {
    internal::ChannelsOf(source, 3);
    if (source.rank() != 3) Fail("attention takes [batch, length, width], not ", source.shape());
  }
  const int64_t width = x.shape()[2];
  const int64_t key_heads = options.key_heads.value_or(heads);
  if (heads < 1 || width % heads != 0)
    Fail("the width ", width, " cannot be divided into ", heads, " heads");
  if (key_heads < 1 || heads % key_heads != 0)
    Fail(heads, " heads cannot share ", key_heads, " heads of keys");
  const bool has_bias = options.bias.value_or(true);
  auto [q, k, v] = Projected(sources, width / heads, width / heads * key_heads, has_bias);
  if (std::optional<RotaryOptions> rotary = options.rotary) {
    q = Rotary(q, *rotary);
    if (keys != x) rotary->positions = {};
    k = Rotary(k, *rotary);
  }
  const double rate = options.dropout.value_or(0);
  const Output attended = Attention(q, k, v,
                                    {.causal = options.causal.value_or(false),
                                     .key_padding = options.key_padding,
                                     .mask = options.mask,
                                     .bias = options.score_bias,
                                     .dropout = rate != 0 && internal::DropsOut({}) ? rate : 0});
  return Reshape(attended, DimsOf(x)) | Linear("out_proj", width, {.bias = has_bias});
}

}  // namespace

Layer MultiHeadAttention(std::string name, int64_t heads, MultiHeadOptions options,
                         Location location) {
  const auto build = [heads, options](const Output& x) {
    return BuildAttention(x, heads, ArgScope<MultiHeadOptions>::Resolve(options));
  };
  return ScopedLayer(std::move(name), build, location);
}

}  // namespace belfry
