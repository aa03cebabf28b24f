#include "belfry/bench/workloads/parts.h"

#include <cmath>

#include "belfry/graph/variables.h"
#include "belfry/layers/attention.h"
#include "belfry/layers/initializers.h"
#include "belfry/layers/layer.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/recurrent.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/softmax_ops.h"

namespace belfry::internal {
namespace {

Output GeluByHand(Input x) {
  return x * 0.5 * (1 + Tanh((x + Square(x) * x * 0.044715) * 0.7978845608));
}

Layer LinearByHand(const std::string& name, int64_t units) {
  return [=](Input x) {
    Dims dims = DimsOf(x);
    dims.back() = units;
    return x | Reshape({-1, x.shape()[-1]}) |
           FullyConnected(name, units, {.init = GlorotUniformInit()}) | Reshape(dims);
  };
}

Layer GroupNormByHand(const std::string& name, int64_t groups) {
  return ScopedLayer(name, [=](const Output& x) {
    const int64_t channels = x.shape()[3];
    const Output apart =
        Reshape(x, {DimOf(x, 0), x.shape()[1] * x.shape()[2], groups, channels / groups});
    const auto [mean, variance] = Moments(apart, {1, 3}, kKeepDims);
    const Output deviations = apart - mean;
    const Output normalized = Reshape(deviations * Rsqrt(variance + 1e-5), DimsOf(x));
    const Output scaled = normalized * GetWeight("gamma", {channels}, {ConstantInit(1)});
    return scaled + GetWeight("beta", {channels});
  });
}

Layer AttentionByHand(const std::string& name, int64_t heads, bool causal) {
  return ScopedLayer(name, [=](const Output& x) {
    const int64_t length = x.shape()[1];
    const int64_t width = x.shape()[2];
    std::vector<Output> qkv = Split(x | LinearByHand("qkv", 3 * width), 3, 2);
    for (Output& part : qkv)
      part = part | Reshape({-1, length, heads, width / heads}) | Transpose({0, 2, 1, 3});
    Output scores = MatMul(qkv[0], qkv[1], {.transpose_b = true}) *
                    std::sqrt(static_cast<double>(heads) / width);
    if (causal) {
      Tensor mask(kF32, {length, length});
      for (int64_t i = 0; i < length * length; ++i)
        mask.values<float>()[i] = i % length > i / length ? -1e9 : 0;
      scores = scores + Constant(mask);
    }
    return MatMul(Softmax(scores), qkv[2]) | Transpose({0, 2, 1, 3}) | Reshape(DimsOf(x)) |
           LinearByHand("out", width);
  });
}

Layer LstmByHand(const std::string& name, int64_t size) {
  return ScopedLayer(name, [=](const Output& x) {
    const Output from_input = x | LinearByHand("input", 4 * size);
    Output h = Fill({DimOf(x, 0), size}, 0);
    Output c = h;
    std::vector<Output> states;
    for (const Output& step : Split(from_input, x.shape()[1], 1)) {
      const VariableScope scope("state", Reuse::kOnReentry);
      const Output from_state = h | LinearByHand("dense", 4 * size);
      const std::vector<Output> gates = Split(Reshape(step, {-1, 4 * size}) + from_state, 4, 1);
      const Output kept = Sigmoid(gates[1]) * c;
      const Output admitted = Sigmoid(gates[0]);
      c = kept + admitted * Tanh(gates[2]);
      const Output shown = Sigmoid(gates[3]);
      h = shown * Tanh(c);
      states.push_back(ExpandDims(h, 1));
    }
    return Concat(states, 1);
  });
}

}  // namespace

const Parts& LibraryParts() {
  static const Parts parts = {
      Relu6,
      GeluTanh,
      Silu,
      [](const std::string& name, int64_t units) { return Linear(name, units); },
      [](const std::string& name, int64_t groups) { return GroupNorm(name, groups); },
      [](const std::string& name, int64_t heads, bool causal) {
        return MultiHeadAttention(name, heads, {.causal = causal});
      },
      [](const std::string& name, int64_t size) { return Lstm(name, size); }};
  return parts;
}

const Parts& PartsByHand() {
  static const Parts parts = {[](Input x) { return Clip(x, 0, 6); },
                              GeluByHand,
                              [](Input x) { return x * Sigmoid(x); },
                              LinearByHand,
                              GroupNormByHand,
                              AttentionByHand,
                              LstmByHand};
  return parts;
}

}  // namespace belfry::internal
