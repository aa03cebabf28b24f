// Copies, sums and transposes strided blocks of floats. Sources and destinations do not overlap.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_MOVES_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_MOVES_H_

#include <cstdint>

namespace belfry::internal::cpu {

// A matrix whose rows are `stride` floats apart.
template <typename T>
struct Rows {
  T* data;
  int64_t stride;
};

// A grid of runs of floats. Run (i, j) starts at data + i * outer + j * inner.
template <typename T>
struct Runs {
  T* data;
  int64_t outer;
  int64_t inner;
};

struct RunGrid {
  int64_t outer;
  int64_t inner;
  int64_t length;  // Of each run.
};

void CopyRows(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to);
void AddRows(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to);
// `from` is [rows, columns] and `to` is [columns, rows].
void Transpose(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to);

// Made for runs of a few floats. The runs that are added to may overlap each other.
void CopyRuns(Runs<const float> from, RunGrid grid, Runs<float> to);
void AddRuns(Runs<const float> from, RunGrid grid, Runs<float> to);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_MOVES_H_
