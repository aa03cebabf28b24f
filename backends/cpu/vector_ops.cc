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

constexpr auto kClearUnused = static_cast<Elementwise>(std::size(kElementwiseInfo));

constexpr int InputsOf(Elementwise op) { return op == kClearUnused ? 3 : InfoOf(op).inputs; }

template <Elementwise op>
HWY_INLINE Vector Apply([[maybe_unused]] Vector a, [[maybe_unused]] Vector b,
                        [[maybe_unused]] Vector c) {
  if constexpr (op == kClearUnused) return If(hn::And(hn::IsNaN(a), b == K(0)), c, a);
#define BELFRY_CASE(name, inputs, integers, formula) \
  if constexpr (op == Elementwise::k##name) return formula;
  BELFRY_ELEMENTWISE_OPS(BELFRY_CASE)  // NOLINT(misc-redundant-expression): b == b tests for NaN.
#undef BELFRY_CASE
}

constexpr int64_t kChunk = kChunkVectors * kLanes;

// The calling convention has just eight registers for vectors.
using RealStage = void (*)(const Stage*, const Cursor*, Vector, Vector, Vector, Vector, Vector,
                           Vector, Vector, Vector);

HWY_INLINE void Begin(const Stage* stage, const Cursor* cursors) {
  const Vector none = hn::Zero(kTag);
  reinterpret_cast<RealStage>(stage->function)(stage, cursors, none, none, none, none, none, none,
                                               none, none);
}

template <Elementwise op, int kInRegisters>
struct Operands {
  HWY_INLINE Operands(const Stage* stage, const Cursor* cursors)
      : a(cursors[stage->operands[0]].at),
        b(cursors[stage->operands[1]].at),
        c(cursors[stage->operands[2]].at) {}

  template <int kOperand>
  HWY_INLINE static Vector Take(const float* chunk, Vector before, int64_t index) {
    if constexpr (kOperand >= InputsOf(op) || (kInRegisters >> kOperand) % 2 == 1) return before;
    return hn::LoadU(kTag, chunk + index * kLanes);
  }
  HWY_INLINE Vector Result(Vector before, int64_t index) const {
    return Apply<op>(Take<0>(a, before, index), Take<1>(b, before, index),
                     Take<2>(c, before, index));
  }

  const float* a;
  const float* b;
  const float* c;
};

template <Elementwise op, int kInRegisters>
void SimpleStage(const Stage* stage, const Cursor* cursors, Vector v0, Vector v1, Vector v2,
                 Vector v3, Vector v4, Vector v5, Vector v6, Vector v7) {
  const Operands<op, kInRegisters> operands(stage, cursors);
  v0 = operands.Result(v0, 0);
  v1 = operands.Result(v1, 1);
  v2 = operands.Result(v2, 2);
  v3 = operands.Result(v3, 3);
  v4 = operands.Result(v4, 4);
  v5 = operands.Result(v5, 5);
  v6 = operands.Result(v6, 6);
  v7 = operands.Result(v7, 7);
  if (stage->result >= 0) {
    float* const out = cursors[stage->result].at;
    hn::StoreU(v0, kTag, out);
    hn::StoreU(v1, kTag, out + kLanes);
    hn::StoreU(v2, kTag, out + 2 * kLanes);
    hn::StoreU(v3, kTag, out + 3 * kLanes);
    hn::StoreU(v4, kTag, out + 4 * kLanes);
    hn::StoreU(v5, kTag, out + 5 * kLanes);
    hn::StoreU(v6, kTag, out + 6 * kLanes);
    hn::StoreU(v7, kTag, out + 7 * kLanes);
  }
  reinterpret_cast<RealStage>(stage[1].function)(stage + 1, cursors, v0, v1, v2, v3, v4, v5, v6,
                                                 v7);
}

template <Elementwise op, typename... Unused>
void FunctionStage(const Stage* stage, const Cursor* cursors, Unused... /*before*/) {
  const Operands<op, 0> operands(stage, cursors);
  float* const out = cursors[stage->result].at;
#pragma GCC unroll 2
  for (int64_t i = 0; i < kChunkVectors; ++i)
    hn::StoreU(operands.Result(hn::Zero(kTag), i), kTag, out + i * kLanes);
  Begin(stage + 1, cursors);
}

template <typename... Unused>
void LastStage(const Stage* /*stage*/, const Cursor* /*cursors*/, Unused... /*before*/) {}

template <Elementwise op, int kInRegisters = (1 << InputsOf(op)) - 1>
RealStage StageOf(int in_registers) {
  if constexpr (!IsSimple(op)) {
    return FunctionStage<op>;
  } else if constexpr (kInRegisters == 0) {
    return SimpleStage<op, 0>;
  } else {
    return in_registers == kInRegisters ? SimpleStage<op, kInRegisters>
                                        : StageOf<op, kInRegisters - 1>(in_registers);
  }
}

StageFunction FindStage(Elementwise op, int in_registers) {
#define BELFRY_ENTRY(name, inputs, integers, formula) StageOf<Elementwise::k##name>,
  constexpr RealStage (*kFinders[])(int) = {BELFRY_ELEMENTWISE_OPS(BELFRY_ENTRY)};
#undef BELFRY_ENTRY
  return reinterpret_cast<StageFunction>(kFinders[static_cast<int>(op)](in_registers));
}

StageFunction FindClearUnused(int in_registers) {
  return reinterpret_cast<StageFunction>(StageOf<kClearUnused>(in_registers));
}

void RunChunks(const Stage* stages, Cursor* cursors, int moving, int streams, int64_t chunks) {
  constexpr int64_t kAhead = 512;
  constexpr int64_t kLine = 16;
  for (; chunks > 0; --chunks) {
    for (int i = 0; i < streams; ++i) {
#pragma GCC unroll 8
      for (int64_t line = 0; line < kChunk; line += kLine)
        __builtin_prefetch(cursors[i].at + kAhead + line);
    }
    Begin(stages, cursors);
    for (int i = 0; i < moving; ++i) {
      Cursor& cursor = cursors[i];
      cursor.at += kChunk;
      if (cursor.period > 0 && cursor.at >= cursor.end) cursor.at -= cursor.period;
    }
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
    const auto pair = [&](int64_t at) HWY_ATTR {
      return Combine<reduction>(hn::LoadU(kTag, values + at),
                                hn::LoadU(kTag, values + at + kLanes));
    };
    for (i = kLanes; i + 4 * kLanes <= count; i += 4 * kLanes)
      lanes = Combine<reduction>(lanes, Combine<reduction>(pair(i), pair(i + 2 * kLanes)));
    for (; i + kLanes <= count; i += kLanes)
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
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    Vector left = hn::LoadU(kTag, totals + i);
    Vector right = hn::LoadU(kTag, totals + i + kLanes);
    for (int64_t row = 0; row < rows; ++row) {
      left = Combine<reduction>(left, hn::LoadU(kTag, values + row * width + i));
      right = Combine<reduction>(right, hn::LoadU(kTag, values + row * width + i + kLanes));
    }
    hn::StoreU(left, kTag, totals + i);
    hn::StoreU(right, kTag, totals + i + kLanes);
  }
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

ChunkCode FindChunkCode() {
  const RealStage last = LastStage;
  return {kChunk, FindStage, FindClearUnused, reinterpret_cast<StageFunction>(last), RunChunks};
}

ReduceFunction FindReduce(Reduction reduction) {
  return reduction == Reduction::kSum ? ReduceBlock<Reduction::kSum> : ReduceBlock<Reduction::kMax>;
}

}  // namespace belfry::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace belfry::internal::cpu {

HWY_EXPORT(FindChunkCode);
HWY_EXPORT(FindReduce);

ChunkCode ChunkCodeOfMachine() { return HWY_DYNAMIC_DISPATCH(FindChunkCode)(); }
ReduceFunction ReduceFunctionFor(Reduction reduction) {
  return HWY_DYNAMIC_DISPATCH(FindReduce)(reduction);
}

}  // namespace belfry::internal::cpu
#endif
