// Chooses among a library's engines: the first, or the fastest, of those that compute rightly.
#ifndef BELFRY_BACKENDS_GPU_ENGINES_H_
#define BELFRY_BACKENDS_GPU_ENGINES_H_

#include "belfry/backends/gpu/driver.h"
#include "belfry/backends/gpu/product_oracle.h"

namespace belfry::internal::gpu {

// Between the orders: a row-major matrix is its transpose in column-major order, and (a b)' is b'
// a'.
inline MatMulGeometry Exchanged(const MatMulGeometry& p) {
  return {p.batch, p.n, p.m, p.k, p.transpose_b, p.transpose_a};
}

// The same sums in row-major order. A matrix product then has its operands exchanged.
Terms TermsOf(const Product& product);

// Unimplemented, with the reason, if there is none. With `autotune`, an entry in `choices` comes
// before a cached timing, and that before a new one; the choice is then entered there.
ProgramOr ChooseEngine(Gpu& gpu, const Product& product, EngineChoices* choices);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_ENGINES_H_
