// Cards that are simulated on the host, and are as awkward as CUDA allows. Their memory starts as
// NaN and the host cannot touch it. Their streams put work off and take turns in a seeded order.
// An access that no event or wait orders after an earlier one is an error, as is a breach of
// CUDA's rules for capture, or of those for a block's threads.
#ifndef BELFRY_BACKENDS_SIMULATED_SIMULATED_DRIVER_H_
#define BELFRY_BACKENDS_SIMULATED_SIMULATED_DRIVER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "belfry/backends/gpu/driver.h"

namespace belfry::internal::simulated {

// All but the first act only on calls that queue work. kCorrupt flips a bit of all that it writes.
enum class Fault { kNone, kFailNow, kFailLater, kHang, kSkip, kCorrupt };

// How one of a library's engines behaves.
struct EngineTraits {
  enum class Flaw { kNone, kDropsATerm, kChangesItsBits, kHidesNan };

  double seconds = 1;  // By the card's clock.
  Flaw flaw = Flaw::kNone;
  bool rounds_to_tf32 = false;  // Whether it may or not.
  std::function<void()> on_launch;
};

struct Options {
  uint64_t seed = 0;
  int gpus = 16;
  int64_t bytes_per_card = int64_t{16} << 30;

  // Asked at each call, by its name in gpu/driver.h, and one at a time. A replay repeats the calls
  // that were captured.
  std::function<Fault(std::string_view call)> fault;
  // Is told "a graph" or "memory" when one is released.
  std::function<void(std::string_view what)> on_release;
  bool skips_barriers = false;
  // Sees each kernel when it is compiled, one at a time, and may change or refuse it.
  std::function<absl::Status(gpu::KernelCode&)> on_compile;
  // By default every product has one sound engine.
  std::function<absl::StatusOr<std::vector<EngineTraits>>(const gpu::Product&)> engines;
  // Of all the cards. Without them, nothing checks itself.
  std::shared_ptr<gpu::Verdicts> verdicts;
};

std::shared_ptr<gpu::Driver> NewDriver(Options options);

}  // namespace belfry::internal::simulated

#endif  // BELFRY_BACKENDS_SIMULATED_SIMULATED_DRIVER_H_
