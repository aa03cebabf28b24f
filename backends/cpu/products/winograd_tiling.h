// How Winograd's algorithm cuts a convolution into tiles, phases and panels of channels.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_TILING_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_TILING_H_

#include <algorithm>
#include <cstdint>

#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/products/winograd_transforms.h"
#include "belfry/ops/geometry.h"

namespace belfry::internal::cpu {

// Up to kPanel channels of x or y. A strided convolution is a sum of unstrided ones, one for each
// phase: the pixels of x, and the taps, at one offset from the multiples of the stride.
struct Panel {
  int64_t channel = 0;
  int64_t channels = 0;
  int64_t phase_h = 0;
  int64_t phase_w = 0;
};

// The side of each phase's filter. Shorter ones are padded with zeros.
inline int64_t PhaseTaps(const ConvGeometry& conv) {
  return std::max(DivideUp(conv.h.kernel, conv.h.stride), DivideUp(conv.w.kernel, conv.w.stride));
}

// Tiles are numbered by image, row and column.
struct WinogradTiling {
  WinogradTiling(const ConvGeometry& conv, int points)
      : conv(conv),
        points(points),
        taps(static_cast<int>(PhaseTaps(conv))),
        outputs(points - taps + 1),
        down(DivideUp(conv.h.output, outputs)),
        across(DivideUp(conv.w.output, outputs)),
        tiles(conv.batch * down * across) {}

  int64_t XPanels() const {
    return conv.h.stride * conv.w.stride * DivideUp(conv.in_channels, x_width);
  }
  int64_t YPanels() const { return DivideUp(conv.out_channels, y_width); }

  Panel XPanel(int64_t index) const {
    const int64_t per_phase = DivideUp(conv.in_channels, x_width), phase = index / per_phase;
    const Range range = Piece(index % per_phase, x_width, conv.in_channels);
    return {range.begin, range.size(), phase / conv.w.stride, phase % conv.w.stride};
  }

  Panel YPanel(int64_t index) const {
    const Range range = Piece(index, y_width, conv.out_channels);
    return {range.begin, range.size()};
  }

  Window XWindow(int64_t tile, const Panel& panel) const {
    const auto& [batch, in, out, groups, h, w] = conv;
    const auto [image, row, column] = Corner(tile);
    const int64_t top = row * h.stride + panel.phase_h - h.pad;
    const int64_t left = column * w.stride + panel.phase_w - w.pad;
    const uint32_t overlap = (1u << (taps - 1)) - 1;
    return {((image * h.input + top) * w.input + left) * in + panel.channel,
            h.stride * w.input * in,
            w.stride * in,
            Inside(top, h.stride, h.input),
            Inside(left, w.stride, w.input),
            row > 0 ? overlap : 0,
            column > 0 ? overlap : 0};
  }

  Window YWindow(int64_t tile, const Panel& panel) const {
    const auto& [batch, in, out, groups, h, w] = conv;
    const auto [image, row, column] = Corner(tile);
    return {((image * h.output + row) * w.output + column) * out + panel.channel, w.output * out,
            out, Inside(row, 1, h.output), Inside(column, 1, w.output)};
  }

  // Whether every pixel of x lies in some tile.
  bool CoversInput() const {
    const auto covers = [this](const ConvAxis& axis, int64_t count) {
      return axis.pad >= 0 && (count * outputs + taps - 1) * axis.stride - axis.pad >= axis.input;
    };
    return covers(conv.h, down) && covers(conv.w, across);
  }

  ConvGeometry conv;
  int points;  // Along each side of a tile, as are the next two.
  int taps;
  int outputs;
  int64_t down;  // Tiles in an image.
  int64_t across;
  int64_t tiles;
  int64_t x_width = kPanel;  // The channels of a full panel.
  int64_t y_width = kPanel;

 private:
  struct Pixel {
    int64_t image;
    int64_t row;
    int64_t column;
  };

  Pixel Corner(int64_t tile) const {
    return {tile / across / down, tile / across % down * outputs, tile % across * outputs};
  }

  uint32_t Inside(int64_t first, int64_t step, int64_t size) const {
    uint32_t bits = 0;
    for (int i = 0; i < points; ++i, first += step) bits |= (first >= 0 && first < size) << i;
    return bits;
  }
};

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_TILING_H_
