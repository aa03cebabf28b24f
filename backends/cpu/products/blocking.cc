#include "belfry/backends/cpu/products/blocking.h"

#include "belfry/backends/cpu/products/moves.h"

namespace belfry::internal::cpu {

void OrderedSum::Run(ThreadPool& pool, float* scratch, float* sum, Body body) const {
  constexpr int64_t kTaskSize = 4096;
  for (int64_t first = 0; first < terms; first += wave) {
    const int64_t count = std::min(wave, terms - first);
    pool.ParallelFor(count * parts, [&](int64_t task, int thread) {
      const int64_t slot = task / parts;
      float* array = slot == 0 ? sum : scratch + (slot - 1) * size;
      body(first + slot, task % parts, thread, array, slot == 0 && first > 0);
    });
    if (count == 1) continue;
    pool.ParallelFor(DivideUp(size, kTaskSize), [&](int64_t task, int) {
      const Range range = Piece(task, kTaskSize, size);
      AddRows({scratch + range.begin, size}, count - 1, range.size(), {sum + range.begin, 0});
    });
  }
}

ConvGeometry Mirror(const ConvGeometry& conv) {
  ConvGeometry mirror = conv;
  std::swap(mirror.in_channels, mirror.out_channels);
  for (ConvAxis* axis : {&mirror.h, &mirror.w}) {
    std::swap(axis->input, axis->output);
    axis->pad = (axis->kernel - 1) * axis->dilation - axis->pad;
  }
  return mirror;
}

}  // namespace belfry::internal::cpu
