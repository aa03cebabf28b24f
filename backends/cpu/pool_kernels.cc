// Max pooling and its gradient. The first maximum of a window wins, and a NaN is above every
// number.
#include <algorithm>
#include <array>
#include <limits>

#include "belfry/backends/cpu/blocks.h"
#include "belfry/backends/cpu/kernels.h"
#include "belfry/base/status.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/node_geometry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/pool_kernels.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace belfry::internal::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Offsets = hn::RebindToSigned<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// The real pixels of a window. Strides are in floats.
struct PoolWindow {
  int64_t height;
  int64_t width;
  int64_t row_stride;
  int64_t pixel_stride;
};

// Of one vector of channels: the values at the maxima or, for the gradient, adds `values` there.
template <bool kGradient, bool kPartial>
HWY_INLINE void PoolChannels(const PoolWindow& window, size_t count, const float* images,
                             const float* values, float* results) {
  const Floats d;
  const auto load = [&](const float* at) __attribute__((always_inline)) HWY_ATTR {
    return kPartial ? hn::LoadN(d, at, count) : hn::LoadU(d, at);
  };
  auto best = load(images);
  auto picked = load(values);
  auto offsets = hn::Zero(Offsets());
  for (int64_t y = 0; y < window.height; ++y) {
    for (int64_t x = 0; x < window.width; ++x) {
      const int64_t at = y * window.row_stride + x * window.pixel_stride;
      const auto pixel = load(images + at);
      const auto wins = hn::AndNot(hn::Le(pixel, best), hn::Eq(best, best));
      best = hn::IfThenElse(wins, pixel, best);
      if constexpr (kGradient) {
        offsets = hn::IfThenElse(hn::RebindMask(Offsets(), wins), hn::Set(Offsets(), at), offsets);
      } else {
        picked = hn::IfThenElse(wins, load(values + at), picked);
      }
    }
  }
  if constexpr (kGradient) {
    std::array<int32_t, kLanes> places;
    hn::StoreU(offsets, Offsets(), places.data());
    for (size_t i = 0; i < count; ++i) results[places[i] + i] += values[i];
  } else {
    kPartial ? hn::StoreN(picked, d, results, count) : hn::StoreU(picked, d, results);
  }
}

// `row` counts the pooled rows of all images.
template <bool kGradient>
void PoolRow(const ConvGeometry& pool, int64_t row, int64_t first_channel, int64_t channels,
             const KernelArgs& args) {
  const auto reach = [](const ConvAxis& axis, int64_t position) {
    const int64_t first = position * axis.stride - axis.pad;
    return std::pair(std::max<int64_t>(first, 0), std::min(first + axis.kernel, axis.input));
  };
  const auto [top, bottom] = reach(pool.h, row % pool.h.output);
  const int64_t image_row = row / pool.h.output * pool.h.input + top;
  for (int64_t column = 0; column < pool.w.output; ++column) {
    const auto [left, right] = reach(pool.w, column);
    const PoolWindow window = {bottom - top, right - left, pool.w.input * pool.in_channels,
                               pool.in_channels};
    const int64_t start = (image_row * pool.w.input + left) * pool.in_channels + first_channel;
    const int64_t pooled = (row * pool.w.output + column) * pool.in_channels + first_channel;
    const float* const images = args.input(0) + start;
    const float* const values = args.input(1) + (kGradient ? pooled : start);
    float* const results = args.output() + (kGradient ? start : pooled);
    int64_t i = 0;
    for (; i + kLanes <= channels; i += kLanes)
      PoolChannels<kGradient, false>(window, kLanes, images + i, values + i, results + i);
    if (i < channels)
      PoolChannels<kGradient, true>(window, channels - i, images + i, values + i, results + i);
  }
}

void PickRow(const ConvGeometry& pool, int64_t row, const KernelArgs& args) {
  PoolRow<false>(pool, row, 0, pool.in_channels, args);
}

void SpreadRow(const ConvGeometry& pool, int64_t row, int64_t first_channel, int64_t channels,
               const KernelArgs& args) {
  PoolRow<true>(pool, row, first_channel, channels, args);
}

}  // namespace
}  // namespace belfry::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace belfry::internal::cpu {
namespace {

HWY_EXPORT(PickRow);
HWY_EXPORT(SpreadRow);

constexpr int64_t kChannelsPerTask = 64;

KernelOr PoolMaxima(const OpSpec& spec, int /*threads*/) {
  if (spec.output.dtype != kF32) return nullptr;
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry pool, PoolGeometryOf({spec.inputs, spec.attrs}));
  return KernelOf([pool](const KernelArgs& args) {
    const int64_t cost = pool.w.input * pool.in_channels;
    ForEachBlock(*args.pool, pool.batch * pool.h.output, 1, cost, 1, [&](const Block& block) {
      for (int64_t row = block.row; row < block.row + block.rows; ++row)
        HWY_DYNAMIC_DISPATCH(PickRow)(pool, row, args);
    });
    return absl::OkStatus();
  });
}

// Windows may overlap, so a task owns some channels of a whole image.
void SpreadImage(const ConvGeometry& pool, int64_t image, int64_t channel, const KernelArgs& args) {
  const int64_t channels = std::min(kChannelsPerTask, pool.in_channels - channel);
  const int64_t pixels = pool.h.input * pool.w.input;
  int64_t cleared = 0;  // Pixels, just ahead of the windows.
  for (int64_t row = 0; row < pool.h.output; ++row) {
    const int64_t bottom = row * pool.h.stride - pool.h.pad + pool.h.kernel;
    const int64_t reach =
        row + 1 == pool.h.output ? pixels : std::min(bottom * pool.w.input, pixels);
    while (cleared < reach) {
      const int64_t run = channels == pool.in_channels ? reach - cleared : 1;
      std::fill_n(args.output() + (image * pixels + cleared) * pool.in_channels + channel,
                  run * channels, 0.0F);
      cleared += run;
    }
    HWY_DYNAMIC_DISPATCH(SpreadRow)(pool, image * pool.h.output + row, channel, channels, args);
  }
}

KernelOr SpreadToMaxima(const OpSpec& spec, int /*threads*/) {
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry pool, PoolGeometryOf({spec.inputs, spec.attrs}));
  const int64_t image_floats = spec.output.shape.num_elements() / pool.batch;
  if (spec.output.dtype != kF32 || image_floats > std::numeric_limits<int32_t>::max())
    return nullptr;
  const int64_t pieces = DivideUp(pool.in_channels, kChannelsPerTask);
  return KernelOf([pool, pieces, cost = image_floats / pieces](const KernelArgs& args) {
    ForEachBlock(*args.pool, pool.batch * pieces, 1, cost, 1, [&](const Block& block) {
      for (int64_t i = block.row; i < block.row + block.rows; ++i) {
        SpreadImage(pool, i / pieces, i % pieces * kChannelsPerTask, args);
      }
    });
    return absl::OkStatus();
  });
}

}  // namespace

void AddPoolKernels(KernelTable& table) {
  table["MaxPool"] = PoolMaxima;
  table["MaxPoolGrad"] = SpreadToMaxima;
}

}  // namespace belfry::internal::cpu
#endif
