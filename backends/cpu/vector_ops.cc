#include "belfry/backends/cpu/vector_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector_ops.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
//
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace belfry::internal::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, kMaxLanes>;
using Vector = hn::Vec<Tag>;
constexpr Tag kTag;
constexpr int64_t kLanes = hn::MaxLanes(kTag);
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// What the formulas of elementwise_table.h are written in. Abs, Sqrt, Floor and Round are
// Highway's. Its other functions promise nothing outside their ranges, nor for NaN, so those cases
// are set here.
HWY_INLINE Vector K(float x) { return hn::Set(kTag, x); }
HWY_INLINE Vector If(hn::Mask<Tag> condition, Vector a, Vector b) {
  return hn::IfThenElse(condition, a, b);
}

HWY_INLINE Vector Exp(Vector x) {
  constexpr float kOverflow = 88.7228F;
  return If(x <= K(kOverflow), hn::Exp(kTag, hn::Max(x, K(-104))), x * K(kInfinity));
}
HWY_INLINE Vector Expm1(Vector x) {
  return If(hn::Abs(x) < K(16), hn::Expm1(kTag, x), Exp(x) - K(1));
}
HWY_INLINE Vector Log(Vector x) {
  const Vector outside = If(x == K(0), K(-kInfinity), If(x < K(0), K(kNan), x));
  return If(hn::And(x > K(0), x < K(kInfinity)), hn::Log(kTag, x), outside);
}
HWY_INLINE Vector Log1p(Vector x) {
  return If(hn::Abs(x) < K(0.5F), hn::Log1p(kTag, x), Log(K(1) + x));
}
HWY_INLINE Vector Tanh(Vector x) { return If(hn::IsNaN(x), x, hn::Tanh(kTag, x)); }

// Highway's sine and cosine hold for small angles. The C library takes over for the others.
HWY_INLINE Vector ForAnyAngle(Vector x, Vector if_small, float (*function)(float)) {
  const auto is_small = hn::Abs(x) < K(39000);
  if (hn::AllTrue(kTag, is_small)) return if_small;
  std::array<float, kLanes> lanes;
  hn::StoreU(x, kTag, lanes.data());
  for (float& lane : lanes) lane = function(lane);
  return If(is_small, if_small, hn::LoadU(kTag, lanes.data()));
}

HWY_INLINE Vector Sin(Vector x) { return ForAnyAngle(x, hn::Sin(kTag, x), sinf); }
HWY_INLINE Vector Cos(Vector x) { return ForAnyAngle(x, hn::Cos(kTag, x), cosf); }

// With the special cases of the C library's.
HWY_INLINE Vector Pow(Vector x, Vector y) {
  const Vector magnitude =
      If(hn::And(hn::Abs(x) == K(1), hn::Not(hn::IsNaN(y))), K(1), Exp(y * Log(hn::Abs(x))));
  const Vector half = y * K(0.5F);
  const Vector if_whole = If(hn::Floor(half) == half, magnitude, hn::CopySign(magnitude, x));
  const Vector if_fraction = If(hn::And(x < K(0), hn::IsFinite(x)), K(kNan), magnitude);
  const Vector power = If(hn::Floor(y) == y, if_whole, if_fraction);
  return If(hn::Or(y == K(0), x == K(1)), K(1), If(y == K(1), x, power));
}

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
