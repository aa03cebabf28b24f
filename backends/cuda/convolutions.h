// Convolutions through cuDNN's graph API.
#ifndef BELFRY_BACKENDS_CUDA_CONVOLUTIONS_H_
#define BELFRY_BACKENDS_CUDA_CONVOLUTIONS_H_

#include <memory>

#include "belfry/backends/gpu/driver.h"
#include "belfry/runtime/session.h"

struct cudnnContext;  // NOLINT(readability-identifier-naming)

namespace belfry::internal::cuda {

// For one device, whose context must be the current one.
class Convolutions {
 public:
  explicit Convolutions(const GpuOptions& options) : options_(options) {}

  // Takes the first engine that cuDNN's heuristics offer and the options allow. Nothing is timed,
  // so every run takes the same.
  gpu::ProgramOr Plan(ConvPass pass, const ConvGeometry& conv, Storage storage);

 private:
  GpuOptions options_;
  std::shared_ptr<cudnnContext> handle_;
};

// Does the part of Plan() that needs no card, in which cuDNN checks the sizes, for each Storage.
absl::Status DescribeConvolution(ConvPass pass, const ConvGeometry& conv);

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_CONVOLUTIONS_H_
