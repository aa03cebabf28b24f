// Sharing the blocks of a matrix among a pool's threads.
#ifndef BELFRY_BACKENDS_CPU_BLOCKS_H_
#define BELFRY_BACKENDS_CPU_BLOCKS_H_

#include <algorithm>
#include <cstdint>

#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/threads.h"

namespace belfry::internal::cpu {

// About so many floats make a task worth handing out.
inline constexpr int64_t kTaskFloats = 16384;

struct Block {
  int64_t row;  // The first.
  int64_t rows;
  int64_t column;
  int64_t columns;
};

// Calls body(Block) in parallel on blocks that cover the matrix, each entry of which is `cost`
// floats of work. Rows are cut only into pieces of `min_columns` or more.
template <typename Body>
void ForEachBlock(ThreadPool& pool, int64_t rows, int64_t columns, int64_t cost,
                  int64_t min_columns, const Body& body) {
  const int64_t width = std::min(columns, std::max(kTaskFloats / cost, min_columns));
  const int64_t height = std::max<int64_t>(kTaskFloats / cost / width, 1);
  const int64_t across = DivideUp(columns, width);
  pool.ParallelFor(DivideUp(rows, height) * across, [&](int64_t task, int /*thread*/) {
    const int64_t row = task / across * height;
    const int64_t column = task % across * width;
    body(Block{row, std::min(height, rows - row), column, std::min(width, columns - column)});
  });
}

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_BLOCKS_H_
