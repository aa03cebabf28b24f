// Multi-head attention on sequences [batch, length, width].
#ifndef BELFRY_LAYERS_ATTENTION_H_
#define BELFRY_LAYERS_ATTENTION_H_

#include <optional>
#include <string>
#include <tuple>

#include "belfry/graph/builder.h"
#include "belfry/ops/attention_ops.h"

namespace belfry {

struct MultiHeadOptions {
  std::optional<bool> causal;        // false
  std::optional<int64_t> key_heads;  // As many as the queries have.
  std::optional<RotaryOptions>
      rotary;                     // None. Its positions serve the keys only in self-attention.
  std::optional<double> dropout;  // 0. Of the weights, where Dropout would act.
  std::optional<bool> bias;       // true: the projections have biases.
  Output keys;                    // The layer's input. They may have another length and width.
  Output values;                  // The keys.
  // As AttentionOptions' key_padding, mask and bias.
  Output key_padding;
  Output mask;
  Output score_bias;

  auto fields() {
    return std::tie(causal, key_heads, rotary, dropout, bias, keys, values, key_padding, mask,
                    score_bias);
  }
};

// Its variables are named and laid out as those of PyTorch's MultiheadAttention: in_proj_weight, or
// for keys or values of another width q_proj_weight, k_proj_weight and v_proj_weight; in_proj_bias;
// and the Linear layer out_proj.
Layer MultiHeadAttention(std::string name, int64_t heads, MultiHeadOptions options = {},
                         Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_ATTENTION_H_
