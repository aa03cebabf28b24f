// time_predictor EXPORT INPUTS.npz SECONDS [CALLERS]: prints the milliseconds for each warm call.
// That is the median, or with callers who share the Predictor, the time over all their calls.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <iostream>
#include <thread>

#include "belfry/belfry.h"

namespace belfry {
namespace {

using Clock = std::chrono::steady_clock;

double MillisecondsTogether(const Predictor& predictor, const Datapoint& inputs, double seconds,
                            int callers) {
  const auto start = Clock::now();
  std::atomic<int64_t> calls = 0;
  std::vector<std::jthread> threads(callers);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      while (Clock::now() - start < std::chrono::duration<double>(seconds) &&
             predictor.Run(inputs).ok())
        ++calls;
    });
  }
  threads.clear();
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count() / calls;
}

absl::StatusOr<double> Milliseconds(const char* model, const char* arrays, double seconds,
                                    int callers) {
  BELFRY_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Load(model));
  BELFRY_ASSIGN_OR_RETURN(auto named, ReadNpz(arrays));
  Datapoint inputs;
  for (const InputSpec& input : predictor.inputs()) inputs.push_back(named[input.name]);
  BELFRY_RETURN_IF_ERROR(predictor.Run(inputs).status());
  if (callers > 0) {
    MillisecondsTogether(predictor, inputs, seconds,
                         callers);  // Each caller's session plans first.
    return MillisecondsTogether(predictor, inputs, seconds, callers);
  }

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
  if (argc != 4 && argc != 5) {
    std::cerr << "Usage: time_predictor EXPORT INPUTS.npz SECONDS [CALLERS]\n";
    return 2;
  }
  const absl::StatusOr<double> median = belfry::Milliseconds(argv[1], argv[2], std::stod(argv[3]),
                                                             argc == 5 ? std::stoi(argv[4]) : 0);
  if (!median.ok()) {
    std::cerr << median.status().message() << "\n";
    return 1;
  }
  std::cout << *median << "\n";
}
