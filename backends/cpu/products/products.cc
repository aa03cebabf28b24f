#include "belfry/backends/cpu/products/products.h"

#include "belfry/backends/cpu/products/onednn.h"

namespace belfry::internal::cpu {

absl::StatusOr<std::unique_ptr<Kernel>> MakeConvKernel(ConvPass pass, const ConvGeometry& conv,
                                                       int threads) {
  return MakeOneDnnConv(pass, conv, threads);
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeMatMulKernel(const MatMulGeometry& product,
                                                         int threads) {
  return MakeOneDnnMatMul(product, threads);
}

}  // namespace belfry::internal::cpu
