// What PyTorch cannot be compared with element by element: draws, and the insides of a recurrence.
#include "belfry/ops/attention_ops.h"
#include "belfry/ops/draw_ops.h"
#include "belfry/ops/integer_conv.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/print.h"
#include "belfry/ops/recurrent_cells.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/ops/op_table.h"

namespace belfry {
namespace {

using X = const Arguments&;

const Argument kMatrix{{3, 7}};

// The widths are in states.
OpRow Cell(std::string name, const OpDef& op, const std::vector<int64_t>& widths, int results) {
  std::vector<Argument> arguments;
  for (const int64_t width : widths) arguments.push_back({{3, 5 * width}});
  return {std::move(name), std::move(arguments), [&op, results](X x) {
            const CallSite site(Location::current());
            return Concat(internal::AddResults(op, x, {}, results), 1);
          }};
}

}  // namespace

std::vector<OpRow> DrawAndCellRows() {
  return {
      {"RandomInteger",
       {kMatrix},
       [](X x) { return RandomInteger(DimsOf(x[0]), -3, 1000); },
       false},
      {"RandomBernoulli", {{{3, 7}, 0, 1}}, [](X x) { return RandomBernoulli(x[0]); }, false},
      {"RandomCategorical", {kMatrix}, [](X x) { return RandomCategorical(x[0]); }, false},
      {"GumbelSoftmax", {kMatrix}, [](X x) { return GumbelSoftmax(x[0], 1.5); }},
      {"GumbelSoftmaxHard",
       {kMatrix},
       [](X x) { return GumbelSoftmax(x[0], 1, /*hard=*/true); },
       false},
      {"AttentionWithDropout",
       {{.shape = {2, 5, 2, 3}, .unknown_sizes = false}},
       [](X x) { return Attention(x[0], x[0], x[0], {.causal = true, .dropout = 0.3}); }},
      {"IntegerConv2D",
       {{{2, 4, 5, 4}}},
       [](X x) {
         const Output codes = Constant(Tensor::Of<uint8_t>({6}, {1, 200, 77, 255, 0, 142}));
         const Output row = Fill({6}, 0.25, x[0].dtype());
         return internal::IntegerConvolve(x[0], codes, row, row,
                                          {.filter = {2, 2, 2, 6}, .input = {3, -1, 3}});
       },
       false},
      {"Print", {kMatrix}, [](X x) { return Square(x[0] | Print("x")); }},
      {"ExpressionsInSizes",
       {{{6, 5}}, kMatrix},
       [](X x) {
         const Dim rows = DimOf(x[1], 0);
         return Reshape(x[0], {DimOf(x[0], 0) / rows, rows * rows + DimOf(x[0], 0)}) + Sum(x[1]);
       }},
      Cell("LstmCell", internal::kLstmCell, {4, 1}, 2),
      Cell("LstmCellGrad", internal::kLstmCellGrad, {4, 1, 1, 1}, 2),
      Cell("GruCell", internal::kGruCell, {3, 3, 1}, 1),
      Cell("GruCellGrad", internal::kGruCellGrad, {3, 3, 1, 1}, 3),
  };
}

}  // namespace belfry
