// Files that may be compressed with gzip, which is told by their content.
#ifndef BELFRY_FORMATS_GZIP_H_
#define BELFRY_FORMATS_GZIP_H_

#include <filesystem>
#include <memory>

#include "belfry/formats/byte_source.h"

struct gzFile_s;

namespace belfry::internal {

class GzipSource final : public ByteSource {
 public:
  static absl::StatusOr<GzipSource> Open(const std::filesystem::path& path);

  absl::Status Read(std::span<std::byte> out) override;
  // For a compressed file, only the most that it could unpack to.
  int64_t remaining() const override { return remaining_; }
  // Fails if bytes are left, or if gzip's own checksum does not match.
  absl::Status ExpectEnd();

 private:
  struct Closer {
    void operator()(gzFile_s* file) const;
  };

  absl::Status LastError() const;

  std::unique_ptr<gzFile_s, Closer> file_;
  int64_t remaining_ = 0;
};

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_GZIP_H_
