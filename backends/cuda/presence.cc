#include "belfry/backends/cuda/presence.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

namespace belfry::internal::cuda {

// A container may have been given the kernel's half without the library.
bool HasDriver() {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES"); visible && *visible == '\0')
    return false;
  return dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL) != nullptr ||
         access("/dev/nvidiactl", F_OK) == 0;
}

}  // namespace belfry::internal::cuda
