#include "belfry/backends/gpu/typed_loop.h"

#include <algorithm>

namespace belfry::internal::gpu {

Element TypedLoop::real() const {
  const auto is_integer = [](Element element) { return !IsFloat(DTypeOf(element)); };
  const auto fits_a_float = [](Element e) { return DTypeOf(e) == kF32 || e == Element::kU8; };
  if (std::ranges::all_of(inputs, fits_a_float) && DTypeOf(results[0]) == kF32)
    return Element::kF32;
  return std::ranges::all_of(inputs, is_integer) ? Element::kI64 : Element::kF64;
}

Element TypedLoop::narrowest() const {
  Element narrowest = real();
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (IsWhole(i)) narrowest = Narrower(narrowest, inputs[i]);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!program.results[i].reduction) narrowest = Narrower(narrowest, results[i]);
  }
  return narrowest;
}

device::Statistic StatisticOf(const LoopProgram::Result& result) {
  if (result.of_deviations) return device::Statistic::kSpread;
  return result.reduction == Reduction::kMax ? device::Statistic::kMax : device::Statistic::kSum;
}

void AddOuterAxis(device::Strided& strided, int64_t size, int64_t stride) {
  static_assert(device::Strided::kMaxAxes >= kMaxRank);
  if (size == 1) return;
  if (const int last = strided.axes - 1;
      last >= 0 && int64_t{strided.strides[last]} * strided.sizes[last] == stride) {
    strided.sizes[last] *= size;
    return;
  }
  strided.sizes[strided.axes] = size;
  strided.strides[strided.axes++] = stride;
}

}  // namespace belfry::internal::gpu
