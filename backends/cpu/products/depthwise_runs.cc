#include "belfry/backends/cpu/products/depthwise_runs.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/depthwise_runs.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace belfry::internal::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr int64_t kLanes = hn::MaxLanes(Tag());

// A vector's worth of channels. The last may be partial.
template <bool kPartial>
struct Channels {
  int64_t first;
  size_t count;

  HWY_INLINE Vector Load(const float* pixel) const {
    return kPartial ? hn::LoadN(Tag(), pixel + first, count) : hn::LoadU(Tag(), pixel + first);
  }
  HWY_INLINE void Store(Vector value, float* pixel) const {
    kPartial ? hn::StoreN(value, Tag(), pixel + first, count)
             : hn::StoreU(value, Tag(), pixel + first);
  }
};

template <int kTaps, bool kPartial>
HWY_INLINE void WeighChannels(const TapRun& run, Channels<kPartial> part, const float* source,
                              const float* filter, float* target) {
  Vector weights[std::max(kTaps, 1)];
#pragma GCC unroll 9
  for (int tap = 0; tap < kTaps; ++tap) weights[tap] = part.Load(filter + run.weights[tap]);
  target += run.target;
  for (int64_t pixel = 0; pixel < run.pixels;
       ++pixel, source += run.source_step, target += run.target_step) {
    Vector sum = run.adds ? part.Load(target) : hn::Zero(Tag());
#pragma GCC unroll 9
    for (int tap = 0; tap < kTaps; ++tap)
      sum = hn::MulAdd(part.Load(source + run.sources[tap]), weights[tap], sum);
    part.Store(sum, target);
  }
}

template <int kTaps, bool kPartial>
HWY_INLINE void CorrelateChannels(const TapRun& run, Channels<kPartial> part, const float* source,
                                  const float* target, float* filter) {
  Vector sums[std::max(kTaps, 1)];
#pragma GCC unroll 9
  for (int tap = 0; tap < kTaps; ++tap) sums[tap] = hn::Zero(Tag());
  target += run.target;
  for (int64_t pixel = 0; pixel < run.pixels;
       ++pixel, source += run.source_step, target += run.target_step) {
    [[maybe_unused]] const Vector gradient = part.Load(target);
#pragma GCC unroll 9
    for (int tap = 0; tap < kTaps; ++tap)
      sums[tap] = hn::MulAdd(part.Load(source + run.sources[tap]), gradient, sums[tap]);
  }
#pragma GCC unroll 9
  for (int tap = 0; tap < kTaps; ++tap)
    part.Store(hn::Add(part.Load(filter + run.weights[tap]), sums[tap]), filter + run.weights[tap]);
}

// The copy of the run is one that stores cannot alias.
template <bool kCorrelates, int kTaps = TapRun::kMaxTaps>
void OverChannels(const TapRun& given, const float* source, const float* other, float* result) {
  if constexpr (kTaps > 0) {
    if (given.taps < kTaps)
      return OverChannels<kCorrelates, kTaps - 1>(given, source, other, result);
  }
  const TapRun run = given;
  const auto take = [&](auto part) HWY_ATTR {
    if constexpr (kCorrelates) {
      CorrelateChannels<kTaps>(run, part, source, other, result);
    } else {
      WeighChannels<kTaps>(run, part, source, other, result);
    }
  };
  int64_t first = 0;
  for (; first + kLanes <= run.channels; first += kLanes) take(Channels<false>{first, kLanes});
  if (first < run.channels) take(Channels<true>{first, static_cast<size_t>(run.channels - first)});
}

}  // namespace

TapRunCode FindTapRunCode() { return {OverChannels<false>, OverChannels<true>}; }

}  // namespace belfry::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace belfry::internal::cpu {

HWY_EXPORT(FindTapRunCode);

TapRunCode TapRunCodeOfMachine() { return HWY_DYNAMIC_DISPATCH(FindTapRunCode)(); }

}  // namespace belfry::internal::cpu
#endif
