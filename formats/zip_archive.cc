#include "belfry/formats/zip_archive.h"

#include <algorithm>
#include <limits>

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

// Memory is allocated by the sizes that an archive states, so its bytes must be able to back them.
bool SizesArePossible(zip_t* archive, int64_t file_bytes) {
  uint64_t room = file_bytes * kMaxDeflateRatio;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t info;
    if (zip_stat_index(archive, i, 0, &info) != 0) continue;
    if (info.size > room) return false;
    room -= info.size;
  }
  return true;
}

}  // namespace

absl::StatusOr<ZipArchive> OpenZip(const fs::path& path, int flags, std::string_view kind) {
  int code = 0;
  ZipArchive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive != nullptr) return archive;
  if (code == ZIP_ER_NOZIP) return Invalid("it is cut short, or not ", kind);
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  absl::Status status = Invalid(zip_error_strerror(&error));
  zip_error_fini(&error);
  return status;
}

absl::StatusOr<ZipArchive> OpenZipToRead(const fs::path& path, std::string_view kind) {
  BELFRY_ASSIGN_OR_RETURN(const FileSource file, InFile(path, FileSource::Open(path)));
  BELFRY_ASSIGN_OR_RETURN(ZipArchive archive, InFile(path, OpenZip(path, ZIP_RDONLY, kind)));
  if (!SizesArePossible(archive.get(), file.remaining())) {
    return Invalid(path.string(), ": its stated sizes are more than the archive can hold");
  }
  return archive;
}

ZipMemberSource::ZipMemberSource(zip_file_t* file, const zip_stat_t& info)
    : file_(file, zip_fclose),
      is_stored_(info.comp_method == ZIP_CM_STORE),
      size_(std::min<uint64_t>(info.size, std::numeric_limits<int64_t>::max())),
      remaining_(size_) {}

absl::StatusOr<ZipMemberSource> ZipMemberSource::Open(zip_t* archive, const std::string& name) {
  zip_stat_t info;
  zip_file_t* file = zip_stat(archive, name.c_str(), 0, &info) == 0
                         ? zip_fopen_index(archive, info.index, 0)
                         : nullptr;
  if (file == nullptr) return Invalid(zip_strerror(archive));
  return ZipMemberSource(file, info);
}

absl::Status ZipMemberSource::Seek(int64_t remaining) {
  remaining_ = remaining;
  return zip_fseek(file_.get(), size_ - remaining, SEEK_SET) == 0 ? absl::OkStatus() : Damaged();
}

absl::Status ZipMemberSource::Read(std::span<std::byte> out) {
  while (!out.empty()) {
    const zip_int64_t count = zip_fread(file_.get(), out.data(), out.size());
    if (count <= 0) return count == 0 ? CutShortError() : Damaged();
    out = out.subspan(count);
    remaining_ -= count;
  }
  // libzip compares the checksum only when a read passes the end.
  char byte = 0;
  if (remaining_ == 0 && zip_fread(file_.get(), &byte, 1) != 0) return Damaged();
  return absl::OkStatus();
}

absl::Status ZipMemberSource::Damaged() {
  return absl::DataLossError(absl::StrCat("it is damaged: ", zip_file_strerror(file_.get())));
}

absl::Status ForEachZipMember(
    const fs::path& path, std::string_view kind,
    absl::FunctionRef<absl::Status(const std::string&, ByteSource&)> visit) {
  BELFRY_ASSIGN_OR_RETURN(const ZipArchive archive, OpenZipToRead(path, kind));
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* const name = zip_get_name(archive.get(), i, 0);
    if (name == nullptr) continue;
    BELFRY_ASSIGN_OR_RETURN(ZipMemberSource member,
                            InFile(path, ZipMemberSource::Open(archive.get(), name)));
    BELFRY_RETURN_IF_ERROR(WithContext(visit(name, member), path.string()));
  }
  return absl::OkStatus();
}

}  // namespace belfry::internal
