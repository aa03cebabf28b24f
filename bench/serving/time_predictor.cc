// time_predictor EXPORT INPUTS.npz SECONDS: prints the median milliseconds of a warm call.
#include <algorithm>
#include <chrono>
#include <iostream>

#include "belfry/belfry.h"

namespace belfry {
namespace {

absl::StatusOr<double> MedianMilliseconds(const char* model, const char* arrays, double seconds) {
  using Clock = std::chrono::steady_clock;
  BELFRY_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Load(model));
  BELFRY_ASSIGN_OR_RETURN(auto named, ReadNpz(arrays));
  Datapoint inputs;
  for (const InputSpec& input : predictor.inputs()) inputs.push_back(named[input.name]);
  BELFRY_RETURN_IF_ERROR(predictor.Run(inputs).status());

  std::vector<double> times;
  double total = 0;
  while (total < 1000 * seconds || times.size() < 3) {
    const Clock::time_point start = Clock::now();
    BELFRY_RETURN_IF_ERROR(predictor.Run(inputs).status());
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    total += times.back();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace
}  // namespace belfry

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "Usage: time_predictor EXPORT INPUTS.npz SECONDS\n";
    return 2;
  }
  const absl::StatusOr<double> median =
      belfry::MedianMilliseconds(argv[1], argv[2], std::stod(argv[3]));
  if (!median.ok()) {
    std::cerr << median.status().message() << "\n";
    return 1;
  }
  std::cout << *median << "\n";
}
