// The keys of one objective: its optimizer, its rate and what happens to its gradients.
#ifndef BELFRY_JOBS_OPTIMIZATION_KEYS_H_
#define BELFRY_JOBS_OPTIMIZATION_KEYS_H_

#include <string>

#include "belfry/config/config.h"
#include "belfry/trainers/models.h"

namespace belfry::internal {

inline constexpr Bounds<double> kNotNegative = {0};
inline constexpr Bounds<double> kBelowOne = {0, 0.99999999};
inline constexpr Bounds<double> kTiny = {1e-30};

// `spec` has the defaults. Given a `shared` optimizer, the section has no keys for one.
Optimization ReadOptimization(const Config& section, const LossSpec& spec, OptimizerPtr shared);

// A regular expression over the names of variables.
std::string ReadPattern(const Config& section, std::string_view key, std::string_view fallback);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_OPTIMIZATION_KEYS_H_
