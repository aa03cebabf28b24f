#include "belfry/formats/gzip.h"

#include <zlib.h>

#include <algorithm>

namespace belfry::internal {
namespace {

constexpr uint64_t kMagic = 0x8b1f;
constexpr int kGzipWindowBits = MAX_WBITS + 16;
constexpr int64_t kMaxBytesInDecoder = 16;  // Taken from the input, but not yet unpacked.
constexpr int64_t kPieceBytes = 1 << 17;

}  // namespace

void GzipSource::Ender::operator()(z_stream_s* stream) const {
  inflateEnd(stream);
  delete stream;
}

absl::StatusOr<GzipSource> GzipSource::Open(const std::filesystem::path& path) {
  GzipSource source;
  BELFRY_ASSIGN_OR_RETURN(FileSource probe, FileSource::Open(path));
  BELFRY_ASSIGN_OR_RETURN(source.file_, FileSource::Open(path));
  if (probe.ReadLittleEndian(2).value_or(0) != kMagic) return source;
  source.stream_.reset(new z_stream{});
  if (inflateInit2(source.stream_.get(), kGzipWindowBits) != Z_OK) {
    return absl::ResourceExhaustedError("out of memory");
  }
  return source;
}

int64_t GzipSource::remaining() const {
  if (stream_ == nullptr) return file_.remaining();
  return (file_.remaining() + stream_->avail_in + kMaxBytesInDecoder) * kMaxDeflateRatio;
}

absl::Status GzipSource::Read(std::span<std::byte> out) {
  if (stream_ == nullptr) return file_.Read(out);
  BELFRY_ASSIGN_OR_RETURN(const size_t count, Unpack(out));
  return count == out.size() ? absl::OkStatus() : CutShortError();
}

absl::Status GzipSource::ExpectEnd() {
  size_t left = file_.remaining();
  if (stream_ != nullptr) {
    std::byte byte{};
    BELFRY_ASSIGN_OR_RETURN(left, Unpack({&byte, 1}));
  }
  return left == 0 ? absl::OkStatus() : absl::DataLossError("bytes trail its data");
}

absl::StatusOr<size_t> GzipSource::Unpack(std::span<std::byte> out) {
  size_t done = 0;
  while (done < out.size()) {
    if (stream_->avail_in == 0) {
      if (between_members_ && file_.remaining() == 0) break;
      BELFRY_ASSIGN_OR_RETURN(packed_, file_.ReadString(std::min(file_.remaining(), kPieceBytes)));
      stream_->next_in = reinterpret_cast<Bytef*>(packed_.data());
      stream_->avail_in = packed_.size();
    }
    if (between_members_) inflateReset(stream_.get());
    const uInt room = std::min<size_t>(out.size() - done, 1 << 30);
    stream_->next_out = reinterpret_cast<Bytef*>(&out[done]);
    stream_->avail_out = room;
    const int code = inflate(stream_.get(), Z_NO_FLUSH);
    if (code == Z_BUF_ERROR) return CutShortError();
    between_members_ = code == Z_STREAM_END;
    if (code != Z_OK && !between_members_) return absl::DataLossError("its gzip data is damaged");
    done += room - stream_->avail_out;
  }
  return done;
}

}  // namespace belfry::internal
