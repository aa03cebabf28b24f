// Cards that are simulated on the host, and are as awkward as CUDA allows. Their memory starts as
// NaN and the host cannot touch it. Their queues put work off and take turns in a seeded order.
// An access that no event or wait orders after an earlier one is an error, as is a breach of
// CUDA's rules for capture.
#ifndef BELFRY_BACKENDS_SIMULATED_SIMULATED_DRIVER_H_
#define BELFRY_BACKENDS_SIMULATED_SIMULATED_DRIVER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "belfry/backends/gpu/driver.h"

namespace belfry::internal::simulated {

// The last three act only on calls that queue work.
enum class Fault { kNone, kFailNow, kFailLater, kHang, kSkip };

struct Options {
  uint64_t seed = 0;
  int cards = 16;
  int64_t bytes_per_card = int64_t{16} << 30;

  // Asked at each call, by its name in gpu/driver.h, and one at a time. A replay repeats the calls
  // that were captured.
  std::function<Fault(std::string_view call)> fault;
  // They see each kernel and convolution when it is planned, and may refuse it.
  std::function<absl::Status(gpu::KernelCode&)> on_compile;
  std::function<absl::Status(ConvPass, const ConvGeometry&)> on_convolution;
};

std::shared_ptr<gpu::Driver> NewDriver(Options options);

}  // namespace belfry::internal::simulated

#endif  // BELFRY_BACKENDS_SIMULATED_SIMULATED_DRIVER_H_
