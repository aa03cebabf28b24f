// Expectation-maximization on evenly spaced quantiles, which starts from equal slices of them and
// so draws nothing at random. It is tried with each number of modes, and the Bayesian information
// criterion chooses.
#include "belfry/tasks/tables/mixture.h"

#include <algorithm>
#include <cmath>

namespace belfry::internal {
namespace {

constexpr size_t kMaxNumbers = 2000;
constexpr int kRounds = 40;
constexpr double kLeastShare = 1e-4;

// Fills `weights` with the posterior, and gives the log of the density, up to a constant.
double Weigh(const std::vector<Mode>& modes, double number, std::vector<double>& weights) {
  weights.clear();
  for (const auto& [mean, deviation, share] : modes) {
    const double distance = (number - mean) / deviation;
    weights.push_back(std::log(share / deviation) - std::min(distance * distance / 2, 1e300));
  }
  const double greatest = std::ranges::max(weights);
  double sum = 0;
  for (double& weight : weights) sum += weight = std::exp(weight - greatest);
  for (double& weight : weights) weight /= sum;
  return greatest + std::log(sum);
}

// Gives the log likelihood from before its last round.
double Refine(const std::vector<double>& numbers, double least_deviation,
              std::vector<Mode>& modes) {
  struct Sums {
    double weight = 0;
    double offsets = 0;
    double squares = 0;
  };
  double likelihood = 0;
  std::vector<double> weights;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<Sums> sums(modes.size());
    likelihood = 0;
    for (const double number : numbers) {
      likelihood += Weigh(modes, number, weights);
      for (size_t k = 0; k < modes.size(); ++k) {
        const double offset = number - modes[k].mean;
        sums[k].weight += weights[k];
        sums[k].offsets += weights[k] * offset;
        sums[k].squares += weights[k] * offset * offset;
      }
    }
    for (size_t k = 0; k < modes.size(); ++k) {
      const double shift = sums[k].offsets / sums[k].weight;
      const double variance = std::max(sums[k].squares / sums[k].weight - shift * shift, 0.0);
      modes[k] = {modes[k].mean + shift, std::max(std::sqrt(variance), least_deviation),
                  sums[k].weight / numbers.size()};
    }
    std::erase_if(modes, [](const Mode& mode) { return mode.share < kLeastShare; });
  }
  return likelihood;
}

}  // namespace

std::vector<Mode> FitMixture(std::vector<double> numbers, int max_modes, double least_deviation) {
  std::ranges::sort(numbers);
  const size_t count = std::min(numbers.size(), kMaxNumbers);
  std::vector<double> quantiles(count);
  for (size_t i = 0; i < count; ++i)
    quantiles[i] = numbers[(2 * i + 1) * numbers.size() / (2 * count)];
  // A mode that shrinks onto one number would have an infinite likelihood.
  least_deviation =
      std::max({least_deviation, 1e-3 * (quantiles[count * 3 / 4] - quantiles[count / 4]),
                1e-9 * (quantiles.back() - quantiles[0]), 1e-100});

  std::vector<Mode> best;
  double best_score = -INFINITY;
  for (size_t size = 1; size <= std::min<size_t>(max_modes, count / 10 + 1); ++size) {
    std::vector<Mode> modes;
    for (size_t k = 0; k < size; ++k) {
      const double width = quantiles[(k + 1) * count / size - 1] - quantiles[k * count / size];
      modes.push_back({quantiles[(2 * k + 1) * count / (2 * size)],
                       std::max(width / 4, least_deviation), 1.0 / size});
    }
    const double likelihood = Refine(quantiles, least_deviation, modes);
    if (const double score = likelihood - 1.5 * modes.size() * std::log(count);
        score > best_score) {
      std::tie(best, best_score) = std::pair(modes, score);
    }
  }
  std::ranges::sort(best, {}, &Mode::mean);
  return best;
}

std::vector<double> Posterior(const std::vector<Mode>& modes, double number) {
  std::vector<double> weights;
  Weigh(modes, number, weights);
  return weights;
}

}  // namespace belfry::internal
