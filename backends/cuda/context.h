// CUDA's driver API: a card's context, and its streams and events.
#ifndef BELFRY_BACKENDS_CUDA_CONTEXT_H_
#define BELFRY_BACKENDS_CUDA_CONTEXT_H_

#include <map>
#include <mutex>
#include <string>

#include "belfry/backends/cuda/api.h"
#include "belfry/backends/gpu/driver.h"

namespace belfry::internal::cuda {

// As 32 hexadecimal digits. It needs no context.
absl::StatusOr<std::string> UuidOf(int gpu);

// A card's primary context, which the libraries use too. It lasts as long as the process, as do its
// kernels. Thread-safe.
class Context {
 public:
  static absl::StatusOr<Context*> Of(int gpu);

  // Makes it the calling thread's.
  absl::Status Enter() const;
  int capability() const { return capability_; }  // As in 90.
  const std::string& identity() const { return identity_; }
  const std::shared_ptr<gpu::Verdicts>& verdicts() const { return verdicts_; }

  absl::StatusOr<std::unique_ptr<gpu::DriverStream>> NewStream() const;
  absl::StatusOr<std::unique_ptr<gpu::DriverEvent>> NewEvent() const;
  absl::StatusOr<CUfunction> FunctionOf(const gpu::KernelCode& code);

 private:
  Context(CUcontext context, int capability, std::string identity);

  CUcontext context_;
  int capability_;
  std::string identity_;
  std::shared_ptr<gpu::Verdicts> verdicts_;
  std::mutex mutex_;
  std::map<const std::string*, CUfunction> functions_;  // By their images.
};

// Also enters the stream's context.
absl::StatusOr<CUstream> EnterStream(gpu::DriverStream& stream);

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_CONTEXT_H_
