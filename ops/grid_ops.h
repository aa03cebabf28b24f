// Reading images at arbitrary places, as spatial transformers do.
#ifndef BELFRY_OPS_GRID_OPS_H_
#define BELFRY_OPS_GRID_OPS_H_

#include "belfry/graph/builder.h"
#include "belfry/ops/dims.h"

namespace belfry {

// What lies outside an image.
enum class GridPadding { kZeros, kBorder, kReflection };

struct GridOptions {
  bool nearest = false;  // Or else bilinear.
  GridPadding padding = GridPadding::kZeros;
  // Whether -1 and 1 are the centres of the corner pixels, and not their outer edges.
  bool align_corners = false;
};

// Of images [batch, height, width, channels], at the places {x, y} of a grid
// [batch, rows, columns, 2], which run from -1 to 1.
Output GridSample(Input images, Input grid, const GridOptions& options = {});

// The grid of that {height, width}, moved by each of the matrices [batch, 2, 3].
Output AffineGrid(Input matrices, const Dims& size, bool align_corners = false);

}  // namespace belfry

#endif  // BELFRY_OPS_GRID_OPS_H_
