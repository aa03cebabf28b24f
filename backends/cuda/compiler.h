// Compiles kernels with NVRTC, which needs no card. All is thread-safe.
#ifndef BELFRY_BACKENDS_CUDA_COMPILER_H_
#define BELFRY_BACKENDS_CUDA_COMPILER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace belfry::internal::cuda {

absl::Status LoadNvrtc();
// Tells one build of NVRTC from another.
std::string NameOfCompiler();

// For a compute capability such as 90: machine code if NVRTC knows it, and PTX for a later one.
absl::StatusOr<std::string> Compile(const std::string& source, int capability,
                                    std::vector<const char*> options = {});

// Through the folder "kernels" in CacheFolder(). A cache that is damaged, or cannot be written,
// costs only time.
absl::StatusOr<std::string> CompileCached(const std::string& source, int capability);

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_COMPILER_H_
