// Ops that put elements in other places.
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/scatter_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/ops/op_table.h"

namespace belfry {
namespace {

using X = const Arguments&;

const Argument kBlock{{3, 5, 7}};
const Argument kPlaces{{3, 4, 7}, 0, 5, true};
const Argument kCoordinates{{6, 2}, 0, 3, true};

// PyTorch does not say which of several values for one place it writes, so these are all unlike.
Output Unlike(const Output& draws) { return Slice(ArgSort(draws, 1), 1, 0, 4); }

}  // namespace

std::vector<OpRow> PositionRows() {
  const Argument draws{{3, 5, 7}, 0, 100, true};
  return {
      {"Stack", {kBlock, kBlock}, [](X x) { return Stack({x[0], x[1], x[0]}, -2); }},
      {"Unstack",
       {kBlock},
       [](X x) { return Unstack(x[0], 1)[1] * Squeeze(Slice(x[0], 1, 3, 4), 1); }},
      {"Flip", {kBlock}, [](X x) { return Flip(Flip(x[0], 0), -1); }},
      {"Roll", {kBlock}, [](X x) { return Roll(Roll(x[0], -4, 0), 2, 2); }},
      {"Triangles", {kBlock}, [](X x) { return Tril(x[0], 1) + Triu(x[0], -2) * 2; }},
      {"Sort",
       {kBlock},
       [](X x) {
         return Sort(x[0], 0).values + Sort(x[0], -1, SortOrder::kDescending).values * 2;
       }},
      {"ArgSort",
       {kBlock},
       [](X x) { return ArgSort(x[0]) + ArgSort(x[0], 1, SortOrder::kDescending) * 10; },
       false},
      {"PixelShuffle", {{{2, 3, 2, 18}}}, [](X x) { return x[0] | PixelShuffle(3); }},
      {"PixelUnshuffle", {{{2, 6, 2, 3}}}, [](X x) { return x[0] | PixelUnshuffle(2); }},
      {"GatherAlong", {kBlock, kPlaces}, [](X x) { return GatherAlong(x[0], x[1], 1); }},
      {"ScatterAlong",
       {kBlock, draws, {{3, 4, 7}}},
       [](X x) { return ScatterAlong(x[0], Unlike(x[1]), x[2], 1); }},
      {"ScatterAddAlong",
       {kBlock, kPlaces, {{3, 4, 7}}},
       [](X x) { return ScatterAddAlong(x[0], x[1], x[2], 1); }},
      {"GatherAt", {kBlock, kCoordinates}, [](X x) { return GatherAt(x[0], x[1]); }},
      {"ScatterAt",
       {kBlock, {{3}, 0, 5, true}, {{3, 7}}},
       [](X x) { return ScatterAt(x[0], Stack({2 - Range(3), x[1]}, 1), x[2]); }},
      {"ScatterAddAt",
       {kBlock, kCoordinates, {{6, 7}}},
       [](X x) { return ScatterAddAt(x[0], x[1], x[2]); }},
  };
}

}  // namespace belfry
