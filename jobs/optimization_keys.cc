#include "belfry/jobs/optimization_keys.h"

#include <utility>

#include "belfry/graph/name_pattern.h"
#include "belfry/jobs/kind_table.h"

namespace belfry::internal {
namespace {

constexpr Bounds<int64_t> kCount = {1, 1'000'000'000};

bool CheckPattern(const Config& section, std::string_view key, const std::string& pattern) {
  try {
    NameMatches("", pattern);
    return true;
  } catch (const GraphError&) {
    section.Refuse(key, "is not a regular expression");
    return false;
  }
}

LearningRate ReadRate(const Config& objective, const LossSpec& spec) {
  const double rate =
      objective.Number("learning_rate", spec.is_adversarial ? 2e-4 : 1e-3, kNotNegative);
  const Config section = objective.Section("decay");
  return Schedules().Choose(section, "kind").read(section, rate);
}

}  // namespace

std::string ReadPattern(const Config& section, std::string_view key, std::string_view fallback) {
  const std::string pattern = section.Text(key, fallback);
  return CheckPattern(section, key, pattern) ? pattern : std::string(fallback);
}

Optimization ReadOptimization(const Config& section, const LossSpec& spec, OptimizerPtr shared) {
  Optimization result{.optimizer = std::move(shared)};
  bool decays_weights = false;
  if (result.optimizer == nullptr) {
    const OptimizerKind& kind = Optimizers().Choose(section, "optimizer");
    result.optimizer = kind.read({section, ReadRate(section, spec), spec.is_adversarial});
    decays_weights = kind.decays_weights;
  }
  result.period = section.Integer("period", spec.period, kCount);
  result.phase = section.Integer("phase", spec.phase, {0, result.period - 1});
  result.accumulate = section.Integer("accumulate", 1, kCount);

  if (!decays_weights) {
    const double decay = section.Number("weight_decay", 0, kNotNegative);
    const std::string pattern = ReadPattern(section, "weight_decay_pattern", "/W$");
    if (decay > 0) result.processors.push_back(WeightDecay(decay, pattern));
  }
  if (const double limit = section.Number("clip_value", 0, kNotNegative); limit > 0) {
    result.processors.push_back(ClipByValue(limit));
  }
  if (const double limit = section.Number("clip_norm", 0, kNotNegative); limit > 0) {
    result.processors.push_back(ClipByGlobalNorm(limit));
  }
  const double weight_limit = section.Number("clip_weights", 0, kNotNegative);
  const std::string clipped = ReadPattern(section, "clip_weights_pattern", "");
  if (weight_limit > 0) result.constraint = ClipWeights(weight_limit, clipped);

  const Config multipliers = section.Section("rate_multipliers");
  for (const std::string& pattern : multipliers.Keys()) {
    const double factor = multipliers.Number(pattern, 1, kNotNegative);
    if (CheckPattern(multipliers, pattern, pattern)) {
      result.rate_multipliers.emplace_back(pattern, factor);
    }
  }
  result.average_decay = section.Number("average_decay", 0, kBelowOne);
  return result;
}

}  // namespace belfry::internal
