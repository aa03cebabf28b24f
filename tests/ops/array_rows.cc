#include "belfry/ops/conv_ops.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/softmax_ops.h"
#include "belfry/tests/ops/op_table.h"

namespace belfry {
namespace {

using X = const Arguments&;

const Argument kMatrix{{3, 19}};
const Argument kImages{{2, 5, 6, 3}};

Argument Indices(Shape shape, double length) { return {std::move(shape), 0, length, true}; }

OpRow Chained(std::string name, Layer layer, Argument argument = kImages) {
  return {std::move(name), {std::move(argument)}, [layer = std::move(layer)](X x) {
            return x[0] | layer;
          }};
}

}  // namespace

std::vector<OpRow> ArrayRows() {
  return {
      {"ConcatBatches", {kMatrix, {{2, 19}}}, [](X x) { return Concat({x[0], x[1], x[0]}, 0); }},
      {"ConcatChannels", {kImages, {{2, 5, 6, 1}}}, [](X x) { return Concat(x, -1); }},
      {"ConcatNothing", {{{0, 19}}, kMatrix}, [](X x) { return Concat(x, 0); }},
      {"SplitEqually",
       {kImages},
       [](X x) {
         const std::vector<Output> parts = Split(x[0], 3, 2);
         return parts[0] * parts[2];
       }},
      {"SplitBySizes",
       {{{5, 19}}, kMatrix},
       [](X x) { return Split(x[0], {2, DimOf(x[1], 0)}, 0)[1] * x[1]; }},
      Chained("Slice", Slice(1, 1, -1)),
      Chained("SliceInSteps", Slice(-1, -17, kToTheEnd, 3), kMatrix),
      Chained("SliceOfNothing", Slice(0, 1, 1)),
      Chained("PadWithZeros", Pad({{1, 0}, {0, 0}, {2, 3}, {0, 1}})),
      Chained("PadByReflection", Pad({{0, 0}, {4, 1}, {2, 3}, {0, 0}}, PadMode::kReflect)),
      Chained("PadSymmetrically", Pad({{3, 2}, {1, 19}}, PadMode::kSymmetric), kMatrix),
      {"ConvolveAfterAnUnevenPad",
       {kImages, {.shape = {3, 3, 3, 2}, .unknown_sizes = false}},
       [](X x) {
         return Convolve(Pad(x[0], {{0, 0}, {4, 0}, {1, 2}, {0, 0}}), x[1],
                         {2, Padding::Around(1)});
       }},
      Chained("Tile", Tile({2, 1, 3, 1})),
      Chained("Transpose", Transpose({0, 3, 1, 2})),
      Chained("TransposeRuns", Transpose({2, 1, 0, 3})),
      Chained("DepthToSpace", DepthToSpace(2), {{2, 2, 3, 12}}),
      Chained("SpaceToDepth", SpaceToDepth(3), {{2, 3, 6, 7}}),

      {"Gather", {kMatrix, Indices({2, 4}, 3)}, [](X x) { return Gather(x[0], x[1]); }},
      {"GatherAlongTheWidth",
       {kImages, Indices({7}, 6)},
       [](X x) { return Gather(x[0], Cast(x[1], kI64), 2); }},
      {"OneHot", {Indices({3, 2}, 5)}, [](X x) { return x[0] | OneHot(5); }, false},
      {"ArgMax", {kImages}, [](X x) { return Round(x[0]) | ArgMax(1); }, false},
      {"TopKValues", {kMatrix}, [](X x) { return TopK(x[0], 4).values; }},
      {"TopKIndices", {kMatrix}, [](X x) { return TopK(Round(x[0]), 11).indices; }, false},

      Chained("Softmax", Softmax(), kMatrix),
      Chained("LogSoftmax", LogSoftmax(1)),
      {"CrossEntropyOfLabels",
       {kMatrix, Indices({3}, 19)},
       [](X x) { return SoftmaxCrossEntropy(x[0], x[1]); }},
      {"CrossEntropyOfADistribution",
       {kMatrix, {{3, 19}, 0, 0.1}},
       [](X x) { return SoftmaxCrossEntropy(x[0], x[1]); }},

      Chained("MaxPool", MaxPool(2)),
      Chained("MaxPoolOverlapping", MaxPool({3, 2}, {{2, 1}, kSame})),
      Chained("AvgPool", AvgPool(2)),
      Chained("AvgPoolOverlapping", AvgPool(3, {.stride = 2, .padding = kSame})),
      Chained("AvgPoolPadded", AvgPool({2, 3}, {1, {false, 1, 0, 2, 1}})),
      Chained("GlobalAvgPool", GlobalAvgPool),
      Chained("ResizeNearest", ResizeNearest(2)),
      Chained("ResizeNearestToASize", ResizeNearest({3, 7})),
      Chained("ResizeBilinear", ResizeBilinear(2)),
      {"ResizeBilinearLikeOthers",
       {kImages, {{1, 8, 4, 1}}},
       [](X x) { return ResizeBilinear(x[0], DimsOf(x[1])); }},
  };
}

}  // namespace belfry
