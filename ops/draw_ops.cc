#include "belfry/ops/draw_ops.h"

#include "belfry/graph/build_state.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/softmax_ops.h"

namespace belfry {
namespace {

// A uniform draw has at least so many bits.
constexpr int kDigitBits = 21;

Output WithGumbelNoise(const Output& logits) {
  if (logits.rank() == 0 || !IsFloat(logits.dtype()))
    internal::Fail("logits must be floats [..., classes], not ", logits.type());
  return logits + RandomGumbel(DimsOf(logits), logits.dtype());
}

}  // namespace

// The remainder of 63 random bits.
Output RandomInteger(const Dims& dims, int64_t low, int64_t high, DType dtype, Location location) {
  const CallSite site(location);
  int64_t span = 0;
  if (low >= high || __builtin_sub_overflow(high, low, &span))
    internal::Fail("RandomInteger cannot draw from ", low, " up to ", high);
  Output bits = Constant(0, kI64);
  for (int digit = 0; digit < 63 / kDigitBits; ++digit) {
    const Output shifted = bits * (1 << kDigitBits);
    bits = shifted + RandomUniform(dims, 0, 1 << kDigitBits, kI64);
  }
  return Cast(Mod(bits, span) + low, dtype);
}

Output RandomBernoulli(Input probabilities) {
  const CallSite site(probabilities);
  if (!IsFloat(probabilities.dtype()))
    internal::Fail("probabilities must be floats, not ", probabilities.type());
  return Less(RandomUniform(DimsOf(probabilities), 0, 1, probabilities.dtype()), probabilities);
}

Output RandomCategorical(Input logits) {
  const CallSite site(logits);
  return ArgMax(WithGumbelNoise(logits));
}

Output RandomGumbel(const Dims& dims, DType dtype, Location location) {
  const CallSite site(location);
  constexpr double kHalfStep = 0x1p-25;  // Stands in for a draw of 0.
  return -Log(-Log(Maximum(RandomUniform(dims, 0, 1, dtype), kHalfStep)));
}

Output GumbelSoftmax(Input logits, double temperature, bool hard) {
  const CallSite site(logits);
  if (!(temperature > 0)) internal::Fail("the temperature must be positive, not ", temperature);
  const Output noisy = WithGumbelNoise(logits);
  const Output soft = Softmax(noisy / temperature);
  if (!hard) return soft;
  const Output choice = Cast(ExpandDims(ArgMax(noisy), -1), logits.dtype());
  const Output one_hot = Equal(choice, Range(DimOf(logits, -1), logits.dtype()));
  return one_hot + (soft - StopGradient(soft));
}

}  // namespace belfry
