#include "belfry/formats/byte_source.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>

#include "belfry/base/status.h"

namespace belfry::internal {

static_assert(std::endian::native == std::endian::little,
              "the formats assume a little-endian host");

namespace {

// What a clone holds in place of a large file that was never fetched.
bool IsGitLfsPointer(int file, int64_t size) {
  constexpr int64_t kMaxPointerBytes = 1024;
  constexpr std::string_view kOpening = "version https://git-lfs.github.com/spec/";
  std::array<char, kOpening.size()> front{};
  return size < kMaxPointerBytes && pread(file, front.data(), front.size(), 0) > 0 &&
         std::ranges::equal(front, kOpening);
}

}  // namespace

absl::Status CutShortError() { return absl::DataLossError("the file is cut short"); }

absl::StatusOr<std::string> ByteSource::ReadString(int64_t size) {
  if (size > remaining()) return CutShortError();
  std::string text(size, '\0');
  BELFRY_RETURN_IF_ERROR(Read(std::as_writable_bytes(std::span(text))));
  return text;
}

absl::StatusOr<uint64_t> ByteSource::ReadLittleEndian(int bytes) {
  uint64_t value = 0;
  BELFRY_RETURN_IF_ERROR(Read(std::as_writable_bytes(std::span(&value, 1)).first(bytes)));
  return value;
}

absl::Status ByteSource::Skip(int64_t size) {
  constexpr int64_t kPieceBytes = 1 << 20;
  for (; size > 0; size -= kPieceBytes) {
    BELFRY_RETURN_IF_ERROR(ReadString(std::min(size, kPieceBytes)).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<FileSource> FileSource::Open(const std::filesystem::path& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return absl::ErrnoToStatus(errno, "cannot read it");
  if (S_ISDIR(info.st_mode)) return Invalid("it is a folder, not a file");
  if (!S_ISREG(info.st_mode)) return Invalid("it is not a regular file");
  FileSource source;
  source.file_.reset(std::fopen(path.c_str(), "rbe"));
  if (source.file_ == nullptr || fstat(fileno(source.file_.get()), &info) != 0) {
    return absl::ErrnoToStatus(errno, "cannot read it");
  }
  if (IsGitLfsPointer(source.descriptor(), info.st_size)) {
    return Invalid("it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
  }
  source.remaining_ = info.st_size;
  return source;
}

absl::Status FileSource::Read(std::span<std::byte> out) {
  if (std::ssize(out) > remaining_) return CutShortError();
  if (!out.empty() && std::fread(out.data(), out.size(), 1, file_.get()) != 1) {
    return std::ferror(file_.get()) ? absl::ErrnoToStatus(errno, "cannot read it")
                                    : CutShortError();
  }
  remaining_ -= std::ssize(out);
  return absl::OkStatus();
}

}  // namespace belfry::internal
