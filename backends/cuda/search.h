// Finds NVIDIA's libraries on the machine that runs Belfry.
#ifndef BELFRY_BACKENDS_CUDA_SEARCH_H_
#define BELFRY_BACKENDS_CUDA_SEARCH_H_

#include <optional>
#include <string>

namespace belfry::internal::cuda {

inline constexpr int kOldestCuda = 12;
inline constexpr int kNewestCuda = 13;

// What to open for a file such as "libnccl.so.2". It looks where the system does, then in toolkits
// and the active conda environment, and last in the wheels of the python3 on the path.
std::optional<std::string> Locate(const std::string& file);

// The latest release up to `newest` whose NVRTC and cuBLASLt are both there, or else `newest`.
int ChooseCudaRelease(int newest);

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_SEARCH_H_
