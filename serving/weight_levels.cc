#include "belfry/serving/weight_levels.h"

#include <algorithm>
#include <cmath>

#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

constexpr int kMaxLevel = (1 << 16) - 1;
// Of a channel's largest weight. Quantizing and folding round a few times.
constexpr double kTolerance = 1e-6;
// Fewer could lie on some grid by chance.
constexpr int64_t kMinWeightsOfChannel = 16;

// Weights seen as [outer, count, inner].
struct Channels {
  int64_t count;
  int64_t inner;

  // Calls visit(index, channel) for the first `size` weights.
  template <typename Visit>
  void ForEach(int64_t size, Visit visit) const {
    for (int64_t index = 0; index < size;) {
      for (int64_t channel = 0; channel < count; ++channel) {
        for (int64_t i = 0; i < inner; ++i) visit(index++, channel);
      }
    }
  }
};

std::vector<float> LargestOf(std::span<const float> weights, const Channels& channels) {
  std::vector<float> largest(channels.count);
  channels.ForEach(std::ssize(weights), [&](int64_t i, int64_t c) {
    largest[c] = std::max(largest[c], std::abs(weights[i]));
  });
  return largest;
}

// The level of a channel's largest weight is odd, so each odd number is tried for it. 0 if none
// does.
int TopLevelOf(std::span<const float> weights, const Channels& channels, int64_t channel,
               double largest) {
  const auto fits = [&](int top) {
    for (int64_t first = channel * channels.inner; first < std::ssize(weights);
         first += channels.count * channels.inner) {
      for (const float weight : weights.subspan(first, channels.inner)) {
        const double level = weight / largest * top;
        if (!(std::abs(level - (2 * std::floor(level / 2) + 1)) <= kTolerance * top)) return false;
      }
    }
    return true;
  };
  for (int top = 1; top <= kMaxLevel; top += 2) {
    if (largest == 0 || fits(top)) return top;
  }
  return 0;
}

std::optional<WeightLevels> FindAlong(std::span<const float> weights, const Channels& channels,
                                      const Shape& of_scales) {
  if (std::ssize(weights) < kMinWeightsOfChannel * channels.count) return std::nullopt;
  const std::vector<float> largest = LargestOf(weights, channels);
  WeightLevels levels{.scales = Tensor(kF32, of_scales)};
  const std::span<float> scales = levels.scales.values<float>();
  for (int64_t c = 0; c < channels.count; ++c) {
    const int top = TopLevelOf(weights, channels, c, largest[c]);
    if (top == 0) return std::nullopt;
    scales[c] = largest[c] / static_cast<float>(top);
    while (levels.coding.limit() < top) ++levels.coding.bits;
  }
  levels.codes = Tensor(kU8, {levels.coding.BytesFor(std::ssize(weights))});
  uint8_t* const codes = levels.codes.values<uint8_t>().data();
  channels.ForEach(std::ssize(weights), [&](int64_t i, int64_t c) {
    levels.coding.SetLevel(
        codes, i,
        scales[c] == 0 ? 1 : 2 * static_cast<int>(std::floor(weights[i] / scales[c] / 2)) + 1);
  });
  return levels;
}

}  // namespace

std::optional<WeightLevels> FindLevels(const Tensor& weights) {
  const Shape& shape = weights.shape();
  if (weights.dtype() != kF32 || shape.rank() < 2 || weights.num_elements() == 0)
    return std::nullopt;
  const std::span<const float> values = weights.values<float>();
  // Weights that are still the constant that they started as come from no quantizer.
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (std::ranges::min(values) == std::ranges::max(values) ||
      !std::ranges::all_of(values, is_finite))
    return std::nullopt;
  if (auto levels = FindAlong(values, {shape[-1], 1}, {shape[-1]})) return levels;
  return FindAlong(values, {shape[-2], shape[-1]}, {shape[-2], 1});
}

WeightLevels RoundToSevenBits(const Tensor& weights) {
  const std::span<const float> values = weights.values<float>();
  const Channels channels = {weights.shape()[-1], 1};
  const WeightCoding coding = {.bits = 7, .is_odd = false};
  const auto top = static_cast<float>(coding.limit() - 1);
  std::vector<float> scales = LargestOf(values, channels);
  for (float& scale : scales) scale = std::isnormal(scale / top) ? scale / top : 0;
  WeightLevels levels = {coding, Tensor(kU8, {coding.BytesFor(std::ssize(values))}),
                         Tensor::Of({channels.count}, scales)};
  uint8_t* const codes = levels.codes.values<uint8_t>().data();
  channels.ForEach(std::ssize(values), [&](int64_t i, int64_t c) {
    coding.SetLevel(codes, i,
                    scales[c] == 0 ? 0 : static_cast<int>(std::lround(values[i] / scales[c])));
  });
  return levels;
}

absl::StatusOr<Tensor> ExpandLevels(const WeightLevels& levels, const Shape& shape) {
  const Shape& of_scales = levels.scales.shape();
  if (shape.rank() < 2 || !shape.is_known() || levels.scales.dtype() != kF32 ||
      (of_scales != Shape{shape[-1]} && of_scales != Shape{shape[-2], 1}) ||
      levels.codes.type() != TensorType{kU8, {levels.coding.BytesFor(shape.num_elements())}}) {
    return Invalid("the codes ", levels.codes.type(), " and the scales ", levels.scales.type(),
                   " do not make ", shape);
  }
  BELFRY_ASSIGN_OR_RETURN(Tensor weights, Tensor::Allocate({kF32, shape}));
  const std::span<float> values = weights.values<float>();
  const std::span<const float> scales = levels.scales.values<float>();
  const uint8_t* const codes = levels.codes.values<uint8_t>().data();
  Channels{of_scales[0], of_scales.rank() == 2 ? shape[-1] : 1}.ForEach(
      std::ssize(values), [&](int64_t i, int64_t c) {
        values[i] = static_cast<float>(levels.coding.LevelAt(codes, i)) * scales[c];
      });
  return weights;
}

}  // namespace belfry::internal
