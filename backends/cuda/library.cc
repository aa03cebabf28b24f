#include "belfry/backends/cuda/library.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"

namespace belfry::internal::cuda {

Library::Library(const std::string& file) : file_(file), handle_(dlopen(file.c_str(), RTLD_NOW)) {
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  handle_ = dlopen(absl::StrCat(BELFRY_CUDA_LIBRARIES, "/", file).c_str(), RTLD_NOW);
  if (handle_ != nullptr) return;
  status_ = absl::NotFoundError(
      absl::StrCat(reason, "; install it, or add its folder to LD_LIBRARY_PATH"));
}

void* Library::Find(const char* symbol) {
  void* const address = handle_ != nullptr ? dlsym(handle_, symbol) : nullptr;
  if (address == nullptr) {
    status_.Update(absl::NotFoundError(absl::StrCat(file_, " is too old: it lacks ", symbol)));
  }
  return address;
}

}  // namespace belfry::internal::cuda
