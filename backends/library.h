// Functions of a shared library that is opened at run time.
#ifndef BELFRY_BACKENDS_LIBRARY_H_
#define BELFRY_BACKENDS_LIBRARY_H_

#include <string>

#include "absl/status/statusor.h"

namespace belfry::internal {

// The base of a struct whose members are all BELFRY_IMPORTs. The library is never closed.
class Library {
 public:
  // Where the system looks for libraries, and then in `folder`. With `is_global`, its plug-ins can
  // see its symbols.
  Library(const std::string& file, const std::string& folder, bool is_global = false);

  const absl::Status& status() const { return status_; }
  // The rest are of a library that is open.
  std::string path() const;
  // The name and size of its real file, which change with its version.
  std::string Fingerprint() const;

 protected:
  void* Find(const char* symbol);

 private:
  std::string file_;
  void* handle_;
  absl::Status status_;
};

// The headers' macros give some functions a suffix, which the second step lets in.
#define BELFRY_IMPORT(function) BELFRY_IMPORT_EXPANDED(function)
#define BELFRY_IMPORT_EXPANDED(function) \
  decltype(&::function) function = reinterpret_cast<decltype(&::function)>(Find(#function))

// Opens it on the first call. Thread-safe.
template <typename Api>
absl::StatusOr<const Api*> Load() {
  static const Api* const api = new Api();
  if (!api->status().ok()) return api->status();
  return api;
}

// For a library that Load() has opened.
template <typename Api>
const Api& Loaded() {
  return **Load<Api>();
}

}  // namespace belfry::internal

#endif  // BELFRY_BACKENDS_LIBRARY_H_
