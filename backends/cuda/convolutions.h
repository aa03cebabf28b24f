// Convolutions through cuDNN's graph API.
#ifndef BELFRY_BACKENDS_CUDA_CONVOLUTIONS_H_
#define BELFRY_BACKENDS_CUDA_CONVOLUTIONS_H_

#include <memory>
#include <string>
#include <vector>

#include "belfry/backends/gpu/driver.h"

struct cudnnContext;  // NOLINT(readability-identifier-naming)

namespace belfry::internal::cuda {

// For one device, whose context must be the current one.
class Convolutions {
 public:
  // Given cuDNN's JSON for a card, it needs none, and its engines can be built but not launched.
  // That takes cuDNN 9.8.
  explicit Convolutions(bool deterministic, std::string described_card = "")
      : deterministic_(deterministic), described_card_(std::move(described_card)) {}

  // As Gpu::ListEngines().
  absl::StatusOr<std::vector<gpu::Engine>> ListEngines(const gpu::Product& product);

 private:
  bool deterministic_;
  std::string described_card_;
  std::shared_ptr<cudnnContext> handle_;
};

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_CONVOLUTIONS_H_
