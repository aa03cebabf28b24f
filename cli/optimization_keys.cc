#include "belfry/cli/optimization_keys.h"

#include <algorithm>

#include "belfry/graph/name_pattern.h"

namespace belfry::internal {
namespace {

constexpr Bounds<double> kNotNegative = {0};
constexpr Bounds<double> kBelowOne = {0, 0.99999999};
constexpr Bounds<double> kTiny = {1e-30};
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

LearningRate ReadPiecewise(const Config& section, double initial) {
  std::vector<std::pair<int64_t, double>> changes;
  for (const std::string& key : section.Keys()) {
    const int64_t step = ParseWholeNumber(key).value_or(0);
    const double rate = section.Number(key, initial, kNotNegative);
    if (step > (changes.empty() ? 0 : changes.back().first)) {
      changes.emplace_back(step, rate);
    } else {
      section.Refuse(key, "must be a step, and a later one than the key before it");
    }
  }
  return PiecewiseRate(initial, std::move(changes));
}

LearningRate ReadRate(const Config& objective, double fallback) {
  const double rate = objective.Number("learning_rate", fallback, kNotNegative);
  const Config section = objective.Section("decay");
  const std::string kind = section.Choice("kind", {"none", "piecewise", "polynomial", "cosine"});
  if (kind == "none") return rate;
  if (kind == "piecewise") return ReadPiecewise(section.Section("rates"), rate);

  // Not the run's steps by default: where a run pauses must not change its rates.
  if (!section.Has("steps")) section.Refuse("steps", "is needed: the step at which the rate ends");
  Decay decay{.peak = rate, .steps = section.Integer("steps", Bounds<int64_t>().high, {1})};
  decay.end = section.Number("end", 0, kNotNegative);
  decay.warmup_steps = section.Integer("warmup_steps", 0, {0, decay.steps - 1});
  if (kind == "cosine") return CosineRate(decay);
  return PolynomialRate(decay, section.Number("power", 1, kTiny));
}

OptimizerPtr ReadOptimizer(const Config& section, const std::string& kind, bool is_gan) {
  const LearningRate rate = ReadRate(section, is_gan ? 2e-4 : 1e-3);
  if (kind == "sgd") return Sgd(rate);
  if (kind == "momentum") return Momentum(rate, section.Number("momentum", 0.9, kBelowOne));
  if (kind == "rmsprop") {
    return RmsProp(rate, {.decay = section.Number("rho", RmsPropOptions().decay, kBelowOne),
                          .epsilon = section.Number("epsilon", RmsPropOptions().epsilon, kTiny)});
  }
  const AdamOptions defaults;
  const AdamOptions options{
      .beta1 = section.Number("beta1", is_gan ? 0.5 : defaults.beta1, kBelowOne),
      .beta2 = section.Number("beta2", defaults.beta2, kBelowOne),
      .epsilon = section.Number("epsilon", defaults.epsilon, kTiny)};
  if (kind == "adam") return Adam(rate, options);
  const double decay = section.Number("weight_decay", 0.01, kNotNegative);
  return AdamW(rate, decay, options, ReadPattern(section, "weight_decay_pattern", ""));
}

}  // namespace

std::string ReadPattern(const Config& section, std::string_view key, std::string_view fallback) {
  const std::string pattern = section.Text(key, fallback);
  return CheckPattern(section, key, pattern) ? pattern : std::string(fallback);
}

Optimization ReadOptimization(const Config& section, bool is_gan) {
  const std::string kind =
      section.Choice("optimizer", {"adam", "adamw", "sgd", "momentum", "rmsprop"});
  Optimization result{.optimizer = ReadOptimizer(section, kind, is_gan)};
  result.period = section.Integer("period", 1, kCount);
  result.accumulate = section.Integer("accumulate", 1, kCount);

  if (kind != "adamw") {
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
