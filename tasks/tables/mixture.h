// A mixture of Gaussians in one dimension.
#ifndef BELFRY_TASKS_TABLES_MIXTURE_H_
#define BELFRY_TASKS_TABLES_MIXTURE_H_

#include <vector>

namespace belfry::internal {

struct Mode {
  double mean = 0;
  double deviation = 1;
  double share = 1;
};

// By rising mean. There must be a number. No deviation is less than `least_deviation`, or 0.
std::vector<Mode> FitMixture(std::vector<double> numbers, int max_modes, double least_deviation);

// For each mode, the probability that `number` came from it.
std::vector<double> Posterior(const std::vector<Mode>& modes, double number);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_TABLES_MIXTURE_H_
