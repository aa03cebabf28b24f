#include "belfry/backends/library.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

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

std::string Library::path() const {
  const link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : file_;
}

std::string Library::Fingerprint() const {
  std::error_code ignored;
  const std::filesystem::path file = std::filesystem::canonical(path(), ignored);
  return absl::StrCat(file.filename().string(), " of ", std::filesystem::file_size(file, ignored),
                      " bytes");
}

void* Library::Find(const char* symbol) {
  void* const address = handle_ != nullptr ? dlsym(handle_, symbol) : nullptr;
  if (address == nullptr) {
    status_.Update(absl::NotFoundError(absl::StrCat(file_, " is too old: it lacks ", symbol)));
  }
  return address;
}

}  // namespace belfry::internal
