#include "belfry/layers/dorefa.h"

#include "belfry/graph/build_state.h"
#include "belfry/graph/variable_patterns.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

constexpr int kUnchanged = 32;

double Levels(int bits) {
  if (bits < 1 || bits > 16)
    internal::Fail("a quantizer takes 1 to 16 bits, or 32 for no change, not ", bits);
  return (1 << bits) - 1;
}

Output StraightThrough(const Output& value, const Output& x) {
  return CustomGradient(value, {x}, [](Output gradient) { return std::vector{gradient}; });
}

Output Quantize(const Output& x, int bits) {
  const double n = Levels(bits);
  return StraightThrough(Round(x * n) / n, x);
}

// From [-limit, limit] to [0, 1]. If the limit is 0, so is x.
Output ToUnitRange(const Output& x, const Output& limit) {
  return x / Select(limit, limit, 1) * 0.5 + 0.5;
}

Output RoundAtRandom(const Output& gradient, int bits) {
  const double n = Levels(bits);
  const Output rows = Flatten(gradient);
  const Output limit = Max(Abs(rows), {1}, kKeepDims);
  const Output noise = RandomUniform(DimsOf(rows), -0.5 / n, 0.5 / n, rows.dtype());
  const Output level = Quantize(Clip(ToUnitRange(rows, limit) + noise, 0, 1), bits);
  return Reshape(internal::ScaledDifference(level, 0.5, limit * 2), DimsOf(gradient));
}

}  // namespace

Output QuantizeWeight(Input weight, int bits) {
  const CallSite site(weight);
  if (bits == kUnchanged) return weight;
  if (bits == 1) {
    const Output magnitude = Mean(Abs(weight));
    return StraightThrough(Select(Less(weight, 0), -1, 1) * magnitude, weight);
  }
  const Output bounded = Tanh(weight);
  return Quantize(ToUnitRange(bounded, Max(Abs(bounded))), bits) * 2 - 1;
}

RemapVariables::Getter QuantizeWeights(int bits, std::string pattern, Location location) {
  return [bits, pattern = std::move(pattern), location](Variable weight, Output value) {
    const CallSite site(location);
    return internal::Selects("QuantizeWeights", pattern, weight) ? QuantizeWeight(value, bits)
                                                                 : value;
  };
}

Layer QuantizeActivations(int bits, Location location) {
  return [=](Input x) -> Output {
    const CallSite site(location);
    return bits == kUnchanged ? x : Quantize(Clip(x, 0, 1), bits);
  };
}

Layer QuantizeGradients(int bits, Location location) {
  return [=](Input x) -> Output {
    const CallSite site(location);
    if (bits == kUnchanged) return x;
    Levels(bits);  // Refuses a wrong width now, and not only when the gradient is built.
    return CustomGradient(x, {x}, [=](Output gradient) {
      const CallSite in_gradient(location);
      return std::vector{RoundAtRandom(gradient, bits)};
    });
  };
}

}  // namespace belfry
