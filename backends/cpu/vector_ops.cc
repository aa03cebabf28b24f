#include "belfry/backends/cpu/vector_ops.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector_ops.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
//
#include <hwy/highway.h>

#include "belfry/backends/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace belfry::internal::cpu::HWY_NAMESPACE {
namespace {

template <Elementwise op>
HWY_INLINE Vector Apply([[maybe_unused]] Vector a, [[maybe_unused]] Vector b,
                        [[maybe_unused]] Vector c) {
#define BELFRY_CASE(name, inputs, integers, formula) \
  if constexpr (op == Elementwise::k##name) return formula;
  BELFRY_ELEMENTWISE_OPS(BELFRY_CASE)  // NOLINT(misc-redundant-expression): b == b tests for NaN.
#undef BELFRY_CASE
}

template <Elementwise op>
void Map(const VectorOperand& first, const VectorOperand& second, const VectorOperand& third,
         float* out, int64_t count) {
  constexpr int kInputs = InfoOf(op).inputs;
  const VectorOperand a = first;
  const VectorOperand b = kInputs > 1 ? second : a;
  const VectorOperand c = kInputs > 2 ? third : a;
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(
        Apply<op>(hn::LoadU(kTag, a.data + (i & a.mask)), hn::LoadU(kTag, b.data + (i & b.mask)),
                  hn::LoadU(kTag, c.data + (i & c.mask))),
        kTag, out + i);
  }
  if (const size_t rest = count - i; rest > 0) {
    hn::StoreN(Apply<op>(hn::LoadN(kTag, a.data + (i & a.mask), rest),
                         hn::LoadN(kTag, b.data + (i & b.mask), rest),
                         hn::LoadN(kTag, c.data + (i & c.mask), rest)),
               kTag, out + i, rest);
  }
}

template <Reduction reduction>
HWY_INLINE Vector Combine(Vector a, Vector b) {
  return Apply<reduction == Reduction::kSum ? Elementwise::kAdd : Elementwise::kMaximum>(a, b, b);
}

template <Reduction reduction>
HWY_INLINE float ReduceRun(const float* values, int64_t count, float total) {
  int64_t i = 0;
  if (count >= kLanes) {
    Vector lanes = hn::LoadU(kTag, values);
    for (i = kLanes; i + kLanes <= count; i += kLanes)
      lanes = Combine<reduction>(lanes, hn::LoadU(kTag, values + i));
    const bool by_sum = reduction == Reduction::kSum || !hn::AllFalse(kTag, hn::IsNaN(lanes));
    total =
        Reduce(reduction, total, by_sum ? hn::ReduceSum(kTag, lanes) : hn::ReduceMax(kTag, lanes));
  }
  for (; i < count; ++i) total = Reduce(reduction, total, values[i]);
  return total;
}

// Combines `rows` rows, `width` apart, of `count` values each into `totals`, from first to last.
template <Reduction reduction>
HWY_INLINE void ReduceRows(const float* values, int64_t rows, int64_t width, int64_t count,
                           float* totals) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Vector total = hn::LoadU(kTag, totals + i);
    for (int64_t row = 0; row < rows; ++row)
      total = Combine<reduction>(total, hn::LoadU(kTag, values + row * width + i));
    hn::StoreU(total, kTag, totals + i);
  }
  if (const size_t rest = count - i; rest > 0) {
    Vector total = hn::LoadN(kTag, totals + i, rest);
    for (int64_t row = 0; row < rows; ++row) {
      total = Combine<reduction>(total, hn::LoadN(kTag, values + row * width + i, rest));
    }
    hn::StoreN(total, kTag, totals + i, rest);
  }
}

template <Reduction reduction>
void ReduceBlock(const float* values, int64_t count, const ReduceLayout& layout, int64_t position,
                 float* totals) {
  const int64_t inner = layout.inner;
  const int64_t slab = layout.reduced * inner;
  totals += position / slab * inner;
  position %= slab;
  while (count > 0) {
    int64_t taken = std::min(count, slab - position);
    if (inner == 1) {
      *totals = ReduceRun<reduction>(values, taken, *totals);
    } else if (const int64_t column = position % inner; column > 0 || taken < inner) {
      taken = std::min(taken, inner - column);
      ReduceRows<reduction>(values, 1, inner, taken, totals + column);
    } else {
      const int64_t rows = taken / inner;
      taken = rows * inner;
      ReduceRows<reduction>(values, rows, inner, inner, totals);
    }
    values += taken;
    count -= taken;
    position += taken;
    if (position == slab) {
      position = 0;
      totals += inner;
    }
  }
}

}  // namespace

MapFunction FindMap(Elementwise op) {
#define BELFRY_ENTRY(name, inputs, integers, formula) Map<Elementwise::k##name>,
  constexpr std::array kFunctions = {BELFRY_ELEMENTWISE_OPS(BELFRY_ENTRY)};
#undef BELFRY_ENTRY
  return kFunctions[static_cast<int>(op)];
}

ReduceFunction FindReduce(Reduction reduction) {
  return reduction == Reduction::kSum ? ReduceBlock<Reduction::kSum> : ReduceBlock<Reduction::kMax>;
}

}  // namespace belfry::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace belfry::internal::cpu {

HWY_EXPORT(FindMap);
HWY_EXPORT(FindReduce);

MapFunction MapFunctionFor(Elementwise op) { return HWY_DYNAMIC_DISPATCH(FindMap)(op); }
ReduceFunction ReduceFunctionFor(Reduction reduction) {
  return HWY_DYNAMIC_DISPATCH(FindReduce)(reduction);
}

}  // namespace belfry::internal::cpu
#endif
