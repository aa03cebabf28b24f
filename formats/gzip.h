// Files that may be compressed with gzip, which is told by their content.
#ifndef BELFRY_FORMATS_GZIP_H_
#define BELFRY_FORMATS_GZIP_H_

#include <filesystem>
#include <memory>
#include <string>

#include "belfry/formats/byte_source.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace belfry::internal {

// Not built on zlib's gzread(), which can miss that a file ends before its checksum.
class GzipSource final : public ByteSource {
 public:
  static absl::StatusOr<GzipSource> Open(const std::filesystem::path& path);

  absl::Status Read(std::span<std::byte> out) override;
  // For a compressed file, only the most that it could unpack to.
  int64_t remaining() const override;
  // Fails if bytes are left, or if gzip's own checksum does not match.
  absl::Status ExpectEnd();

 private:
  struct Ender {
    void operator()(z_stream_s* stream) const;
  };

  // Unpacks until `out` is full or the file ends properly, and returns how much it wrote.
  absl::StatusOr<size_t> Unpack(std::span<std::byte> out);

  FileSource file_;
  std::unique_ptr<z_stream_s, Ender> stream_;  // Null for a plain file.
  std::string packed_;
  bool between_members_ = false;
};

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_GZIP_H_
