// Max pooling, and putting images into a frame.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_IMAGES_H_
#define BELFRY_BACKENDS_GPU_DEVICE_IMAGES_H_

#include "belfry/backends/gpu/device/elements.h"
#include "belfry/ops/geometry.h"

namespace belfry::internal::device {

struct Pixel {
  uint32_t image;
  int64_t row;
  int64_t column;
  uint32_t channel;
};

BELFRY_INLINE Pixel PixelOf(uint32_t index, int64_t height, int64_t width, int64_t channels) {
  const uint32_t channel = Take(index, channels);
  const uint32_t column = Take(index, width);
  const uint32_t row = Take(index, height);
  return {index, row, column, channel};
}

BELFRY_INLINE uint32_t IndexOf(const Pixel& pixel, int64_t height, int64_t width,
                               int64_t channels) {
  return ((pixel.image * height + pixel.row) * width + pixel.column) * channels + pixel.channel;
}

// A thread takes `lanes` channels.
template <typename Real>
struct Pooling {
  Array x;
  ConvGeometry pool;
  uint32_t lanes;

  // Where in x the first maximum of an output's window lies.
  BELFRY_INLINE Lanes<uint32_t> PlacesOfMaxima(const Block& block, const Pixel& output) const {
    const int64_t top = output.row * pool.h.stride - pool.h.pad;
    const int64_t left = output.column * pool.w.stride - pool.w.pad;
    Lanes<uint32_t> places = {};
    Lanes<Real> maxima = {};
    bool is_first = true;
    Pixel at = output;
    for (at.row = top < 0 ? 0 : top; at.row < top + pool.h.kernel && at.row < pool.h.input;
         ++at.row) {
      for (at.column = left < 0 ? 0 : left;
           at.column < left + pool.w.kernel && at.column < pool.w.input; ++at.column) {
        const uint32_t place = IndexOf(at, pool.h.input, pool.w.input, pool.in_channels);
        const Lanes<Real> values = x.Load<Real>(block, place, lanes);
        ForEachLane(lanes, [&](uint32_t lane) {
          if (!is_first && !IsAbove(values.at[lane], maxima.at[lane])) return;
          maxima.at[lane] = values.at[lane];
          places.at[lane] = place + lane;
        });
        is_first = false;
      }
    }
    return places;
  }
};

// Picks from `values` where x has its maxima.
template <typename Real>
struct MaxPool {
  Pooling<Real> p;
  Array values;
  Array result;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    const ConvGeometry& pool = p.pool;
    const Lanes<uint32_t> places = p.PlacesOfMaxima(
        block, PixelOf(thread * p.lanes, pool.h.output, pool.w.output, pool.in_channels));
    Lanes<Real> picked = {};
    ForEachLane(p.lanes, [&](uint32_t lane) {
      picked.at[lane] = values.Load<Real>(block, places.at[lane]);
    });
    result.Store(block, thread * p.lanes, p.lanes, picked);
  }
};

// Each element of dx asks the windows that hold it, so no two threads add to one.
template <typename Real>
struct MaxPoolGrad {
  Pooling<Real> p;
  Array dy;
  Array dx;

  static int64_t FirstWindow(const ConvAxis& axis, int64_t input) {
    const int64_t beyond = input + axis.pad - axis.kernel;
    return beyond < 0 ? 0 : beyond / axis.stride + 1;
  }
  static bool Holds(const ConvAxis& axis, int64_t window, int64_t input) {
    return window < axis.output && window * axis.stride - axis.pad <= input;
  }

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    const ConvGeometry& pool = p.pool;
    const uint32_t first = thread * p.lanes;
    const Pixel input = PixelOf(first, pool.h.input, pool.w.input, pool.in_channels);
    Lanes<Real> sums = {};
    Pixel at = input;
    for (at.row = FirstWindow(pool.h, input.row); Holds(pool.h, at.row, input.row); ++at.row) {
      for (at.column = FirstWindow(pool.w, input.column); Holds(pool.w, at.column, input.column);
           ++at.column) {
        const Lanes<uint32_t> places = p.PlacesOfMaxima(block, at);
        const Lanes<Real> terms = dy.Load<Real>(
            block, IndexOf(at, pool.h.output, pool.w.output, pool.in_channels), p.lanes);
        ForEachLane(p.lanes, [&](uint32_t lane) {
          if (places.at[lane] == first + lane) sums.at[lane] += terms.at[lane];
        });
      }
    }
    dx.Store(block, first, p.lanes, sums);
  }
};

// The images lie at (top, left) of the result's, among zeros.
struct Reframe {
  Array images;
  Array result;
  int64_t height, width, channels;
  int64_t new_height, new_width;
  int64_t top, left;
  uint32_t lanes;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    Pixel at = PixelOf(thread * lanes, new_height, new_width, channels);
    at.row -= top;
    at.column -= left;
    Lanes<float> values = {};
    if (at.row >= 0 && at.row < height && at.column >= 0 && at.column < width) {
      values = images.Load<float>(block, IndexOf(at, height, width, channels), lanes);
    }
    result.Store(block, thread * lanes, lanes, values);
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_IMAGES_H_
