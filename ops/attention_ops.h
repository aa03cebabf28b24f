// Scaled dot-product attention, and rotary positions. Both take [batch, length, heads, size].
#ifndef BELFRY_OPS_ATTENTION_OPS_H_
#define BELFRY_OPS_ATTENTION_OPS_H_

#include <optional>

#include "belfry/graph/builder.h"

namespace belfry {

struct AttentionOptions {
  bool causal = false;  // Query i sees the keys up to i.
  // [batch, keys]. A key is hidden where this is not 0, as with PyTorch's key_padding_mask.
  Output key_padding;
  // These two broadcast to [batch, heads, queries, keys].
  Output mask;                  // A key is hidden where this is 0.
  Output bias;                  // Is added to the scores.
  std::optional<double> scale;  // 1 / sqrt(size)
  double dropout = 0;           // Of the weights, in any tower.
};

// softmax(scale q k + bias) v, for each head. Keys and values may have fewer heads, each of which
// serves a run of the queries' heads. A query that sees no key gives zeros. Without dropout, its
// memory grows linearly with the lengths.
Output Attention(Input queries, Input keys, Input values, const AttentionOptions& options = {});

struct RotaryOptions {
  double base = 10000;
  // Whether a pair is two neighbours, and not an element of each half.
  bool interleaved = false;
  Output positions;  // [length] or [batch, length]; by default from 0 on.
};

// Turns pair i of each head by the angle position / base^(2 i / size).
Output Rotary(Input x, const RotaryOptions& options = {});

}  // namespace belfry

#endif  // BELFRY_OPS_ATTENTION_OPS_H_
