// The schedules of learning rates that a configuration can name.
#include "belfry/config/config_document.h"
#include "belfry/jobs/kind_table.h"
#include "belfry/jobs/optimization_keys.h"

namespace belfry {
namespace internal {
namespace {

LearningRate ReadPiecewise(const Config& decay, double initial) {
  const Config section = decay.Section("rates");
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

Decay ReadDecay(const Config& section, double peak) {
  // Not the run's steps by default: where a run pauses must not change its rates.
  if (!section.Has("steps")) section.Refuse("steps", "is needed: the step at which the rate ends");
  Decay decay{.peak = peak, .steps = section.Integer("steps", Bounds<int64_t>().high, {1})};
  decay.end = section.Number("end", 0, kNotNegative);
  decay.warmup_steps = section.Integer("warmup_steps", 0, {0, decay.steps - 1});
  decay.flat_steps = section.Integer("flat_steps", 0, {0, decay.steps - 1});
  return decay;
}

LearningRate ReadPolynomial(const Config& section, double peak) {
  const Decay decay = ReadDecay(section, peak);
  return PolynomialRate(decay, section.Number("power", 1, kTiny));
}

}  // namespace

KindTable<ScheduleKind>& Schedules() {
  static KindTable<ScheduleKind> table({
      {"none", [](const Config& /*section*/, double rate) { return LearningRate(rate); }},
      {"piecewise", ReadPiecewise},
      {"polynomial", ReadPolynomial},
      {"cosine",
       [](const Config& section, double peak) { return CosineRate(ReadDecay(section, peak)); }},
  });
  return table;
}

}  // namespace internal

absl::Status RegisterSchedule(ScheduleKind kind) {
  return internal::Schedules().Add(std::move(kind));
}

}  // namespace belfry
