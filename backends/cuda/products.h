// Matrix products through cuBLASLt.
#ifndef BELFRY_BACKENDS_CUDA_PRODUCTS_H_
#define BELFRY_BACKENDS_CUDA_PRODUCTS_H_

#include <memory>

#include "belfry/backends/gpu/driver.h"

struct cublasLtContext;  // NOLINT(readability-identifier-naming)

namespace belfry::internal::cuda {

// For one device, whose context must be the current one.
class Products {
 public:
  explicit Products(bool tf32) : tf32_(tf32) {}

  gpu::ProgramOr Plan(const MatMulGeometry& product, Storage storage);

 private:
  bool tf32_;
  std::shared_ptr<cublasLtContext> handle_;
};

// Does the part of Plan() that needs no card.
absl::Status DescribeProduct(const MatMulGeometry& product);

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_PRODUCTS_H_
