// Zip archives, by libzip: what NumPy's and PyTorch's files are inside.
#ifndef BELFRY_FORMATS_ZIP_ARCHIVE_H_
#define BELFRY_FORMATS_ZIP_ARCHIVE_H_

#include <zip.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "belfry/formats/byte_source.h"

namespace belfry::internal {

using ZipArchive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

// `flags` are libzip's. `kind` is what the file should be, for errors, as in "an npz file".
absl::StatusOr<ZipArchive> OpenZip(const std::filesystem::path& path, int flags,
                                   std::string_view kind);
// Refuses one whose stated sizes its bytes cannot unpack to. Errors name the path.
absl::StatusOr<ZipArchive> OpenZipToRead(const std::filesystem::path& path, std::string_view kind);

// Its archive must outlive it.
class ZipMemberSource final : public ByteSource {
 public:
  static absl::StatusOr<ZipMemberSource> Open(zip_t* archive, const std::string& name);

  bool can_seek() const { return is_stored_; }
  // To where `remaining` bytes are left.
  absl::Status Seek(int64_t remaining);

  absl::Status Read(std::span<std::byte> out) override;
  int64_t remaining() const override { return remaining_; }

 private:
  ZipMemberSource(zip_file_t* file, const zip_stat_t& info);

  absl::Status Damaged();

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  bool is_stored_;
  int64_t size_;
  int64_t remaining_;
};

// In the archive's order. Errors name the path.
absl::Status ForEachZipMember(
    const std::filesystem::path& path, std::string_view kind,
    absl::FunctionRef<absl::Status(const std::string& name, ByteSource&)> visit);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_ZIP_ARCHIVE_H_
