#include "belfry/backends/cpu/integer_tiles.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/integer_tiles.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace belfry::internal::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Bytes = hn::ScalableTag<uint8_t>;
using SignedBytes = hn::ScalableTag<int8_t>;
using Halves = hn::ScalableTag<uint16_t>;
using Words = hn::ScalableTag<int32_t>;
using Floats = hn::ScalableTag<float>;
constexpr int kBytes = hn::MaxLanes(Bytes());
constexpr int kWords = hn::MaxLanes(Words());

int PanelWidthImpl(IntegerMethod method) {
  return method == IntegerMethod::kTables ? kBytes : 2 * kWords;
}

bool HasVnni() {
  return (HWY_TARGET == HWY_AVX3 && __builtin_cpu_supports("avx512vnni")) ||
         (HWY_TARGET == HWY_AVX2 && __builtin_cpu_supports("avxvnni"));
}

// A line of assembly spares the build further Highway targets for all the vector code.
template <bool kVnni>
HWY_INLINE hn::Vec<Words> AddDots(hn::Vec<Words> sums, hn::Vec<Bytes> inputs,
                                  hn::Vec<SignedBytes> weights) {
  if constexpr (kVnni) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
    return sums;
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(inputs.raw), "x"(weights.raw));
    return sums;
#endif
  }
  const hn::ScalableTag<int16_t> pairs;
  return hn::Add(
      sums, hn::WidenMulPairwiseAdd(Words(), hn::SatWidenMulPairwiseAdd(pairs, inputs, weights),
                                    hn::Set(pairs, 1)));
}

template <int kRows, bool kVnni>
void DotRows(const IntegerTile& tile, int first, IntegerSums& results) {
  hn::Vec<Words> sums[kRows][2];
  const uint8_t* inputs[kRows];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    sums[i][0] = sums[i][1] = hn::Zero(Words());
    inputs[i] = tile.inputs[first + i];
  }
  const auto* weights = reinterpret_cast<const int8_t*>(tile.weights);
  for (int64_t step = 0; step < tile.steps; ++step, weights += 2 * kBytes) {
    const int64_t offset = tile.offsets[step];
    const auto left = hn::LoadU(SignedBytes(), weights);
    const auto right = hn::LoadU(SignedBytes(), weights + kBytes);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      int32_t four = 0;
      std::memcpy(&four, inputs[i] + offset, sizeof(four));
      const auto spread = hn::BitCast(Bytes(), hn::Set(Words(), four));
      sums[i][0] = AddDots<kVnni>(sums[i][0], spread, left);
      sums[i][1] = AddDots<kVnni>(sums[i][1], spread, right);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    hn::StoreU(sums[i][0], Words(), results[first + i].data());
    hn::StoreU(sums[i][1], Words(), results[first + i].data() + kWords);
  }
}

template <bool kVnni>
void Dots(const IntegerTile& tile, IntegerSums& sums) {
  constexpr int kRows = kBytes >= 64 ? 8 : 4;  // As the registers allow.
  for (int first = 0; first < tile.rows;) {
    const bool is_tall = tile.rows - first > 2;
    (is_tall ? DotRows<kRows, kVnni> : DotRows<1, kVnni>)(tile, first, sums);
    first += is_tall ? kRows : 1;
  }
}

void AddHalves(hn::Vec<Halves> halves, int32_t* to) {
  const auto lower = hn::PromoteLowerTo(Words(), halves);
  const auto upper = hn::PromoteUpperTo(Words(), halves);
  hn::StoreU(hn::Add(hn::LoadU(Words(), to), lower), Words(), to);
  hn::StoreU(hn::Add(hn::LoadU(Words(), to + kWords), upper), Words(), to + kWords);
}

// Sums grow in bytes, and move on to 16 and then to 32 bits before they could overflow. To widen
// bytes, they are added as pairs and their upper ones alone, which leaves the lower as a
// difference.
template <int kRows>
void LookUpRows(const IntegerTile& tile, int first, IntegerSums& results) {
  const int64_t steps_in_bytes = UINT8_MAX / (8 * tile.max_level);
  const int64_t steps_in_halves = UINT16_MAX / (8 * tile.max_level);
  const auto nibble = hn::Set(Bytes(), 15);
  const uint8_t* inputs[kRows];
  for (int i = 0; i < kRows; ++i) {
    inputs[i] = tile.inputs[first + i];
    std::fill_n(results[first + i].begin(), kBytes, 0);
  }
  for (int64_t step = 0; step < tile.steps;) {
    HWY_ALIGN uint16_t pairs[kRows][kBytes / 2] = {};
    HWY_ALIGN uint16_t uppers[kRows][kBytes / 2] = {};
    for (const int64_t end = std::min(step + steps_in_halves, tile.steps); step < end;) {
      hn::Vec<Bytes> sums[kRows];
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) sums[i] = hn::Zero(Bytes());
      for (const int64_t stop = std::min(step + steps_in_bytes, end); step < stop; ++step) {
        const int64_t offset = tile.offsets[step];
        const auto weights = hn::LoadU(Bytes(), tile.weights + step * kBytes);
        const auto low = hn::And(weights, nibble);
        const auto high = hn::ShiftRight<4>(weights);
#pragma GCC unroll 8
        for (int i = 0; i < kRows; ++i) {
          const uint8_t* const tables = inputs[i] + offset;
          sums[i] = hn::Add(
              sums[i], hn::Add(hn::TableLookupBytes(hn::LoadDup128(Bytes(), tables), low),
                               hn::TableLookupBytes(hn::LoadDup128(Bytes(), tables + 16), high)));
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const auto both = hn::BitCast(Halves(), sums[i]);
        hn::Store(hn::Add(hn::Load(Halves(), pairs[i]), both), Halves(), pairs[i]);
        hn::Store(hn::Add(hn::Load(Halves(), uppers[i]), hn::ShiftRight<8>(both)), Halves(),
                  uppers[i]);
      }
    }
    for (int i = 0; i < kRows; ++i) {
      const auto upper = hn::Load(Halves(), uppers[i]);
      AddHalves(hn::Sub(hn::Load(Halves(), pairs[i]), hn::ShiftLeft<8>(upper)),
                results[first + i].data());
      AddHalves(upper, results[first + i].data() + kBytes / 2);
    }
  }
}

void MultiplyImpl(IntegerMethod method, const IntegerTile& tile, IntegerSums& sums) {
  if (method == IntegerMethod::kDots) {
    HasVnni() ? Dots<true>(tile, sums) : Dots<false>(tile, sums);
  } else if (tile.rows > kIntegerTileRows / 2) {
    LookUpRows<kIntegerTileRows>(tile, 0, sums);
  } else {
    for (int row = 0; row < tile.rows; ++row) LookUpRows<1>(tile, row, sums);
  }
}

bool RoundImpl(const float* values, int64_t count, float multiplier, int low, int high,
               uint8_t* levels) {
  const Floats d;
  const hn::Rebind<uint8_t, Floats> narrow;
  auto nans = hn::MaskFalse(d);
  const auto round = [&](hn::Vec<Floats> x) __attribute__((always_inline)) HWY_ATTR {
    nans = hn::Or(nans, hn::IsNaN(x));
    x = hn::Mul(x, hn::Set(d, multiplier));
    x = hn::IfThenElse(hn::Gt(x, hn::Set(d, low)), hn::Min(x, hn::Set(d, high)), hn::Set(d, low));
    return hn::Sub(hn::NearestInt(x), hn::Set(Words(), low));
  };
  const auto round_two = [&](const float* from) __attribute__((always_inline)) HWY_ATTR {
    return hn::OrderedDemote2To(hn::ScalableTag<int16_t>(), round(hn::LoadU(d, from)),
                                round(hn::LoadU(d, from + kWords)));
  };
  int64_t i = 0;
  for (; i + kBytes <= count; i += kBytes) {
    const auto first = round_two(values + i);
    const auto second = round_two(values + i + 2 * kWords);
    hn::StoreU(hn::OrderedDemote2To(Bytes(), first, second), Bytes(), levels + i);
  }
  for (; i < count; i += kWords) {
    const auto rest = hn::DemoteTo(narrow, round(hn::LoadN(d, values + i, count - i)));
    hn::StoreN(rest, narrow, levels + i, count - i);
  }
  return !hn::AllFalse(d, nans);
}

void TablesImpl(const uint8_t* levels, int64_t count, uint8_t* tables) {
  const hn::Full128<uint8_t> d;
  const auto subsets = hn::Iota(d, 0);
  for (int64_t i = 0; i < count; ++i, levels += 4) {
    auto sums = hn::Zero(d);
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      sums = hn::Add(sums, hn::IfThenElseZero(hn::TestBit(subsets, hn::Set(d, 1 << j)),
                                              hn::Set(d, levels[j])));
    }
    hn::StoreU(sums, d, tables + 16 * i);
  }
}

template <bool kPartial>
HWY_INLINE void FinishColumns(const IntegerEpilogue& e, const IntegerSums& sums, int64_t first) {
  const Floats d;
  const size_t rest = e.columns - first;
  const auto scales =
      kPartial ? hn::LoadN(d, e.scales + first, rest) : hn::LoadU(d, e.scales + first);
  const auto shifts =
      kPartial ? hn::LoadN(d, e.shifts + first, rest) : hn::LoadU(d, e.shifts + first);
  const auto by_column = hn::LoadU(Words(), e.by_column + first);
  const auto factor = hn::Set(Words(), e.factor);
  float* to = e.results + first;
  for (int i = 0; i < e.rows; ++i, to += e.stride) {
    const auto sum = hn::Mul(hn::LoadU(Words(), sums[i].data() + first), factor);
    const auto whole = hn::Sub(hn::Sub(sum, hn::Set(Words(), e.by_row[i])), by_column);
    const auto result = hn::Add(hn::Mul(hn::ConvertTo(d, whole), scales), shifts);
    kPartial ? hn::StoreN(result, d, to, rest) : hn::StoreU(result, d, to);
  }
}

void FinishImpl(const IntegerEpilogue& epilogue, const IntegerSums& sums) {
  const IntegerEpilogue e = epilogue;  // Stores cannot change a copy.
  int64_t first = 0;
  for (; first + kWords <= e.columns; first += kWords) FinishColumns<false>(e, sums, first);
  if (first < e.columns) FinishColumns<true>(e, sums, first);
}

}  // namespace
}  // namespace belfry::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace belfry::internal::cpu {

HWY_EXPORT(PanelWidthImpl);
HWY_EXPORT(MultiplyImpl);
HWY_EXPORT(RoundImpl);
HWY_EXPORT(TablesImpl);
HWY_EXPORT(FinishImpl);

int IntegerPanelWidth(IntegerMethod method) { return HWY_DYNAMIC_DISPATCH(PanelWidthImpl)(method); }

void MultiplyIntegers(IntegerMethod method, const IntegerTile& tile, IntegerSums& sums) {
  HWY_DYNAMIC_DISPATCH(MultiplyImpl)(method, tile, sums);
}

bool RoundToLevels(const float* values, int64_t count, float multiplier, int low, int high,
                   uint8_t* levels) {
  return HWY_DYNAMIC_DISPATCH(RoundImpl)(values, count, multiplier, low, high, levels);
}

void MakeSubsetTables(const uint8_t* levels, int64_t count, uint8_t* tables) {
  HWY_DYNAMIC_DISPATCH(TablesImpl)(levels, count, tables);
}

void FinishSums(const IntegerEpilogue& epilogue, const IntegerSums& sums) {
  HWY_DYNAMIC_DISPATCH(FinishImpl)(epilogue, sums);
}

}  // namespace belfry::internal::cpu
#endif
