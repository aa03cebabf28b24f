// Resampling of images, and windows over sequences and volumes.
#include "belfry/ops/grid_ops.h"
#include "belfry/ops/resample_ops.h"
#include "belfry/ops/volume_ops.h"
#include "belfry/tests/ops/op_table.h"

namespace belfry {
namespace {

using X = const Arguments&;

const Argument kImages{{2, 7, 5, 3}};
const Argument kSequences{{2, 11, 4}};
const Argument kVolumes{{2, 5, 4, 5, 4}};

OpRow Grid(std::string name, GridOptions options) {
  return {std::move(name), {kImages, {{2, 5, 3, 2}, -1.5, 1.5}}, [options](X x) {
            return GridSample(x[0], x[1], options);
          }};
}

}  // namespace

std::vector<OpRow> SamplingRows() {
  return {
      {"ResizeBicubic", {kImages}, [](X x) { return ResizeBicubic(x[0], {4, 9}); }},
      {"ResizeAntialiased", {kImages}, [](X x) { return ResizeAntialiased(x[0], {3, 7}); }},
      {"ResizeAntialiasedBicubic",
       {kImages},
       [](X x) { return ResizeAntialiased(x[0], {9, 2}, Interpolation::kBicubic); }},
      {"AdaptiveAvgPool", {kImages}, [](X x) { return AdaptiveAvgPool(x[0], {3, 6}); }},
      {"AdaptiveMaxPool", {kImages}, [](X x) { return AdaptiveMaxPool(x[0], {3, 2}); }},
      {"UpFirDn",
       {kImages},
       [](X x) { return UpFirDn(x[0], {0.5, 1, -0.25}, {3, 2, {false, 2, -1, -2, 1}}); }},
      {"FirUpsample", {kImages}, [](X x) { return FirUpsample(x[0]); }},
      {"FirDownsample", {kImages}, [](X x) { return FirDownsample(x[0]); }},
      Grid("GridSample", {}),
      Grid("GridSampleAtBorders", {.padding = GridPadding::kBorder, .align_corners = true}),
      Grid("GridSampleReflected", {.padding = GridPadding::kReflection}),
      Grid("GridSampleNearest", {.nearest = true}),
      {"AffineGrid", {{{2, 2, 3}}}, [](X x) { return AffineGrid(x[0], {3, 5}); }},
      {"AffineGridToCorners",
       {{{2, 2, 3}}},
       [](X x) { return AffineGrid(x[0], {4, 3}, /*align_corners=*/true); }},

      {"Convolve1D",
       {kSequences, {.shape = {3, 2, 6}, .unknown_sizes = false}},
       [](X x) { return Convolve1D(x[0], x[1], {2, Padding::Around(1), 2}); }},
      {"MaxPool1D", {kSequences}, [](X x) { return MaxPool1D(x[0], 3, {2, Padding::Around(1)}); }},
      {"AvgPool1D", {kSequences}, [](X x) { return AvgPool1D(x[0], 3); }},
      {"Convolve3D",
       {kVolumes, {.shape = {2, 3, 3, 2, 2}, .unknown_sizes = false}},
       [](X x) {
         return Convolve3D(x[0], x[1], {2, Padding::Around(1)}, {.stride = 1, .dilation = 2});
       }},
      {"MaxPool3D", {kVolumes}, [](X x) { return MaxPool3D(x[0], 3, {2, Padding::Around(1)}); }},
      {"AvgPool3D",
       {kVolumes},
       [](X x) { return AvgPool3D(x[0], 2, {}, {.size = 3, .stride = 1}); }},
  };
}

}  // namespace belfry
