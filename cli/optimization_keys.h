// The keys of one objective: its optimizer, its rate and what happens to its gradients.
#ifndef BELFRY_CLI_OPTIMIZATION_KEYS_H_
#define BELFRY_CLI_OPTIMIZATION_KEYS_H_

#include <string>

#include "belfry/cli/config.h"
#include "belfry/trainers/objective.h"

namespace belfry::internal {

// A GAN's defaults are DCGAN's.
Optimization ReadOptimization(const Config& section, bool is_gan);

// A regular expression over the names of variables.
std::string ReadPattern(const Config& section, std::string_view key, std::string_view fallback);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_OPTIMIZATION_KEYS_H_
