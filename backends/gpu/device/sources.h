// Kernels that make a tensor from nothing.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_SOURCES_H_
#define BELFRY_BACKENDS_GPU_DEVICE_SOURCES_H_

#include "belfry/backends/gpu/device/elements.h"
#include "belfry/base/philox.h"

namespace belfry::internal::device {

struct Fill {
  Array result;
  double value;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    result.Store(block, thread, value);
  }
};

// (run count, result, key), with a thread for every four elements. The key is no field, or each
// seed would compile anew.
struct Random {
  uint32_t count;
  Distribution distribution;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    const Four<float> draws =
        DrawFour(distribution, Get<uint64_t>(block, 2, 0), Get<int64_t>(block, 0, 0), thread);
    if (4 * thread + 4 <= count) return block.Write(1, 4 * thread, 4, draws.at);
    ForEachLane(count % 4, [&](uint32_t i) { Put(block, 1, 4 * thread + i, draws.at[i % 4]); });
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_SOURCES_H_
