// The inner loops of depthwise convolutions.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_DEPTHWISE_RUNS_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_DEPTHWISE_RUNS_H_

#include <array>
#include <cstdint>

namespace belfry::internal::cpu {

// Pixels in one row of the target, and some taps that all of them have. Places and steps count
// floats.
struct TapRun {
  static constexpr int kMaxTaps = 9;

  int64_t channels = 0;
  int64_t source_step = 0;
  int64_t target_step = 0;
  int64_t target = 0;
  int64_t pixels = 0;
  int taps = 0;
  bool adds = false;  // Whether other taps have been summed into the target.
  std::array<int64_t, kMaxTaps> sources = {};  // For the first pixel.
  std::array<int64_t, kMaxTaps> weights = {};
};

struct TapRunCode {
  void (*weigh)(const TapRun& run, const float* source, const float* filter, float* target);
  // Adds the taps' gradients to `filter`.
  void (*correlate)(const TapRun& run, const float* source, const float* target, float* filter);
};
TapRunCode TapRunCodeOfMachine();

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_DEPTHWISE_RUNS_H_
