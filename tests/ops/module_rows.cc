// Attention, and the layers and losses that stand for modules of PyTorch. A layer is named "m".
#include "belfry/graph/tower_context.h"
#include "belfry/layers/attention.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/losses.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/recurrent.h"
#include "belfry/layers/weight_norm.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/softmax_ops.h"
#include "belfry/tests/ops/op_table.h"

namespace belfry {
namespace {

using X = const Arguments&;

const Argument kImages{{3, 3, 5, 6}};
const Argument kSequences{{3, 5, 6}};
const Argument kLogits{{3, 5, 7}};

// With an axis that Steps() or Heads() removes, so that the length is unknown too.
Argument OfLength(int64_t length, int64_t width) { return {{3, length, 1, width}}; }
Output Steps(const Output& x) { return Reshape(x, {DimOf(x, 0), DimOf(x, 1), x.shape()[3]}); }
Output Heads(const Output& x, int64_t heads) {
  return Reshape(x, {DimOf(x, 0), DimOf(x, 1), heads, x.shape()[3] / heads});
}

OpRow InATower(std::string name, std::vector<Argument> arguments, std::function<Output(X)> build) {
  return {std::move(name), std::move(arguments), [build = std::move(build)](X x) {
            const TowerContext tower({});
            return build(x);
          }};
}

OpRow Module(std::string name, const Argument& argument, Layer layer) {
  return InATower(std::move(name), {argument},
                  [layer = std::move(layer)](X x) { return x[0] | layer; });
}

Layer WithWeightNorm(Layer layer) {
  return [layer = std::move(layer)](Input x) {
    const RemapVariables normalized(WeightNorm());
    return layer(x);
  };
}

Output Joined(const RecurrentResult& result) {
  std::vector<Output> parts = {Reshape(result.outputs, {-1}), Reshape(result.h, {-1})};
  if (result.c) parts.push_back(Reshape(result.c, {-1}));
  return Concat(parts, 0);
}

}  // namespace

std::vector<OpRow> ModuleRows() {
  const Argument lengths{{3}, 1, 5, true};
  const Argument state{.shape = {2, 3, 3}, .unknown_sizes = false};
  return {
      {"Attention",
       {OfLength(5, 6), OfLength(7, 6), OfLength(7, 10)},
       [](X x) { return Attention(Heads(x[0], 2), Heads(x[1], 2), Heads(x[2], 2)); }},
      {"AttentionCausalAndGrouped",
       {OfLength(5, 12), OfLength(5, 6), OfLength(5, 6)},
       [](X x) {
         return Attention(Heads(x[0], 4), Heads(x[1], 2), Heads(x[2], 2),
                          {.causal = true, .scale = 0.3});
       }},
      {"AttentionMaskedAndBiased",
       {OfLength(5, 6), OfLength(3, 6), {{5, 3}, 0, 2, true}, {{2, 1, 3}}},
       [](X x) {
         return Attention(Heads(x[0], 2), Heads(x[1], 2), Heads(x[1], 2),
                          {.mask = x[2], .bias = x[3]});
       }},
      {"Rotary", {OfLength(5, 12)}, [](X x) { return Rotary(Heads(x[0], 2)); }},
      {"RotaryInterleaved",
       {OfLength(5, 12), {{3, 5}, 0, 9, true}},
       [](X x) { return Rotary(Heads(x[0], 3), {100, true, x[1]}); }},

      Module("Linear", kSequences, Linear("m", 6)),
      Module("Conv1D", kSequences,
             Conv1D("m", 4, {.stride = 2, .padding = Padding::Around(1), .groups = 2})),
      Module("Conv1DTranspose", kSequences,
             Conv1DTranspose("m", 3, {.stride = 2, .padding = kValid})),
      Module("Conv3D", {{2, 3, 4, 3, 2}}, Conv3D("m", 3)),
      Module("LayerNormOfRows", kSequences, LayerNorm("m", {.axes = {-1}})),
      Module("LayerNormPerElement", kSequences,
             LayerNorm("m", {.axes = {1, 2}, .per_element = true})),
      Module("RmsNorm", kSequences, RmsNorm("m")),
      Module("GroupNorm", kImages, GroupNorm("m", 2)),
      Module("WeightNorm", kSequences, WithWeightNorm(Linear("m", 5))),
      Module("WeightNormOfAFilter", kSequences, WithWeightNorm(Conv1D("m", 5))),
      InATower("ConditionalBatchNorm", {kImages, {{3}, 0, 4, true}},
               [](X x) { return x[0] | ConditionalBatchNorm("m", x[1], 4); }),
      InATower("ConditionalBatchNormByVectors", {kImages, {{3, 5}}},
               [](X x) { return x[0] | ConditionalBatchNorm("m", x[1]); }),
      InATower("MultiHeadAttention", {OfLength(5, 6)},
               [](X x) { return Steps(x[0]) | MultiHeadAttention("m", 2, {.causal = true}); }),
      InATower("MultiHeadAttentionAcross", {OfLength(5, 6), OfLength(7, 5), {{3, 7}, 0, 2, true}},
               [](X x) {
                 return Steps(x[0]) |
                        MultiHeadAttention("m", 3, {.keys = Steps(x[1]), .key_padding = x[2]});
               }),
      InATower("MultiHeadAttentionRotaryAndGrouped", {OfLength(5, 8)},
               [](X x) {
                 return Steps(x[0]) |
                        MultiHeadAttention(
                            "m", 2, {.key_heads = 1, .rotary = RotaryOptions{}, .bias = false});
               }),
      InATower("Lstm", {OfLength(3, 5), state, state},
               [](X x) {
                 return Joined(Lstm("m", Steps(x[0]), 3, {.layers = 2, .h = x[1], .c = x[2]}));
               }),
      InATower("LstmBothWaysWithLengths", {OfLength(4, 5), lengths},
               [](X x) {
                 return Joined(Lstm("m", Steps(x[0]), 3, {.bidirectional = true, .lengths = x[1]}));
               }),
      InATower("Gru", {OfLength(3, 5)},
               [](X x) { return Steps(x[0]) | Gru("m", 3, {.bias = false}); }),
      InATower("GruBothWaysWithLengths", {OfLength(4, 5), lengths, state},
               [](X x) {
                 return Joined(
                     Gru("m", Steps(x[0]), 3, {.bidirectional = true, .lengths = x[1], .h = x[2]}));
               }),

      {"HuberLoss", {kSequences, kSequences}, [](X x) { return HuberLoss(x[0], x[1], 1.5); }},
      {"CrossEntropy",
       {kLogits, {{3, 5}, 0, 7, true}},
       [](X x) { return CrossEntropy(x[0], x[1]).mean; }},
      {"CrossEntropySmoothedWeightedAndIgnoring",
       {kLogits, {{3, 5}, 0, 7, true}, {{7}, 1, 4, true}},
       [](X x) { return CrossEntropy(x[0], x[1], {0.1, x[2], 2}).mean; }},
      {"CrossEntropyOfDistributions",
       {kLogits, kLogits, {{7}, 1, 4, true}},
       [](X x) { return CrossEntropy(x[0], Softmax(x[1]), {0.2, x[2]}).each; }},
  };
}

}  // namespace belfry
