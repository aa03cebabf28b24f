// Bytes read front to back, so that large arrays go straight into their tensors.
#ifndef BELFRY_FORMATS_BYTE_SOURCE_H_
#define BELFRY_FORMATS_BYTE_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "belfry/base/status.h"

namespace belfry::internal {

// No deflated byte unpacks to more.
inline constexpr int64_t kMaxDeflateRatio = 1032;

// Errors do not name the file: the format's reader does that, once.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Fills `out`, or fails.
  virtual absl::Status Read(std::span<std::byte> out) = 0;
  // How many bytes are left, as far as the container says.
  virtual int64_t remaining() const = 0;

  absl::StatusOr<std::string> ReadString(int64_t size);
  // An unsigned number of at most 8 bytes.
  absl::StatusOr<uint64_t> ReadLittleEndian(int bytes);
  // Reads them all the same, so that a checksum covers them.
  absl::Status Skip(int64_t size);
};

class FileSource : public ByteSource {
 public:
  // Takes regular files only, and no Git LFS pointer.
  static absl::StatusOr<FileSource> Open(const std::filesystem::path& path);

  absl::Status Read(std::span<std::byte> out) override;
  int64_t remaining() const override { return remaining_; }
  int descriptor() const { return fileno(file_.get()); }

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::unique_ptr<std::FILE, Closer> file_;
  int64_t remaining_ = 0;
};

absl::Status CutShortError();

// `result`, with the path in front of its error.
template <typename T>
absl::StatusOr<T> InFile(const std::filesystem::path& path, absl::StatusOr<T> result) {
  if (!result.ok()) return WithContext(result.status(), path.string());
  return result;
}

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_BYTE_SOURCE_H_
