// Matrix products through cuBLASLt.
#ifndef BELFRY_BACKENDS_CUDA_PRODUCTS_H_
#define BELFRY_BACKENDS_CUDA_PRODUCTS_H_

#include <memory>
#include <vector>

#include "belfry/backends/gpu/driver.h"

struct cublasLtContext;  // NOLINT(readability-identifier-naming)

namespace belfry::internal::cuda {

// For one device, whose context must be the current one.
class Products {
 public:
  // As Gpu::ListEngines().
  absl::StatusOr<std::vector<gpu::Engine>> ListEngines(const gpu::Product& product);

 private:
  std::shared_ptr<cublasLtContext> handle_;
};

// Neither needs a card. The second has cuBLASLt check the product's descriptors.
absl::Status LoadCublas();
absl::Status DescribeProduct(const gpu::Product& product);

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_PRODUCTS_H_
