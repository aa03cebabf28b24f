// LSTM and GRU on sequences [batch, length, width]. Their graph does not grow with the length,
// which a feed may decide.
#ifndef BELFRY_LAYERS_RECURRENT_H_
#define BELFRY_LAYERS_RECURRENT_H_

#include <optional>
#include <string>
#include <tuple>

#include "belfry/graph/builder.h"

namespace belfry {

struct RecurrentOptions {
  std::optional<int> layers;          // 1
  std::optional<bool> bidirectional;  // false
  std::optional<double> dropout;      // 0. Between layers.
  std::optional<bool> bias;           // true
  // Integers [batch]. What lies past a sample's length is ignored, and gives zeros.
  Output lengths;
  // The first states, shaped as the last ones. Zeros by default.
  Output h;
  Output c;

  auto fields() { return std::tie(layers, bidirectional, dropout, bias, lengths, h, c); }
};

struct RecurrentResult {
  Output outputs;  // [batch, length, directions * size]
  // The last states, [layers * directions, batch, size]. A GRU has no c.
  Output h;
  Output c;
};

// Their variables are named, laid out and drawn as PyTorch's: weight_ih_l0, weight_hh_l0,
// bias_ih_l0 and bias_hh_l0, with _reverse for the second direction.
RecurrentResult Lstm(const std::string& name, Input x, int64_t size,
                     const RecurrentOptions& options = {});
RecurrentResult Gru(const std::string& name, Input x, int64_t size,
                    const RecurrentOptions& options = {});

// These give the outputs alone.
Layer Lstm(std::string name, int64_t size, RecurrentOptions options = {});
Layer Gru(std::string name, int64_t size, RecurrentOptions options = {});

}  // namespace belfry

#endif  // BELFRY_LAYERS_RECURRENT_H_
