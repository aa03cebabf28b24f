#include "belfry/backends/library.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"

namespace belfry::internal {

Library::Library(const std::string& file, const std::string& folder, bool is_global) : file_(file) {
  const int mode = RTLD_NOW | (is_global ? RTLD_GLOBAL : RTLD_LOCAL);
  handle_ = dlopen(file.c_str(), mode);
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  if (!folder.empty()) handle_ = dlopen(absl::StrCat(folder, "/", file).c_str(), mode);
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

}  // namespace belfry::internal
