#include "belfry/formats/gzip.h"

#include <zlib.h>

#include <cerrno>

#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMaxDeflateRatio = 1032;

}  // namespace

void GzipSource::Closer::operator()(gzFile_s* file) const { gzclose(file); }

absl::StatusOr<GzipSource> GzipSource::Open(const std::filesystem::path& path) {
  BELFRY_ASSIGN_OR_RETURN(const FileSource plain, FileSource::Open(path));
  GzipSource source;
  source.file_.reset(gzopen(path.c_str(), "rbe"));
  if (source.file_ == nullptr) return absl::ErrnoToStatus(errno, "cannot read it");
  gzbuffer(source.file_.get(), 1 << 17);
  const bool compressed = gzdirect(source.file_.get()) == 0;
  source.remaining_ = plain.remaining() * (compressed ? kMaxDeflateRatio : 1);
  return source;
}

absl::Status GzipSource::Read(std::span<std::byte> out) {
  remaining_ -= std::ssize(out);
  if (gzfread(out.data(), 1, out.size(), file_.get()) == out.size()) return absl::OkStatus();
  const absl::Status error = LastError();
  return error.ok() ? CutShortError() : error;
}

absl::Status GzipSource::ExpectEnd() {
  char byte = 0;
  if (gzread(file_.get(), &byte, 1) == 1) return absl::DataLossError("bytes trail its data");
  return LastError();
}

absl::Status GzipSource::LastError() const {
  int code = Z_OK;
  gzerror(file_.get(), &code);
  if (code == Z_OK) return absl::OkStatus();
  if (code == Z_ERRNO) return absl::ErrnoToStatus(errno, "cannot read it");
  return code == Z_BUF_ERROR ? CutShortError() : absl::DataLossError("its gzip data is damaged");
}

}  // namespace belfry::internal
