#include "belfry/formats/image.h"

#include "belfry/base/file.h"
#include "belfry/formats/byte_source.h"
#include "belfry/formats/image_codecs.h"

namespace belfry {
namespace internal {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{1} << 30;
constexpr std::string_view kJpegMagic = "\xff\xd8\xff";
constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1a\n";

absl::Status UnknownFormat(std::string_view bytes) {
  struct Signature {
    size_t offset;
    std::string_view magic;
    std::string_view name;
  };
  static constexpr Signature kSignatures[] = {
      {8, "WEBP", "WebP"}, {0, "GIF8", "GIF"},        {0, "BM", "BMP"},
      {0, "II*", "TIFF"},  {0, {"MM\0*", 4}, "TIFF"}, {4, "ftyp", "HEIF or AVIF"}};
  if (bytes.empty()) return Invalid("the file is empty");
  for (const auto& [offset, magic, name] : kSignatures) {
    if (bytes.size() > offset && bytes.substr(offset).starts_with(magic)) {
      return Invalid("its format is ", name, "; convert it to JPEG or PNG");
    }
  }
  return Invalid("it is neither a JPEG nor a PNG");
}

absl::StatusOr<Tensor> Read(const std::filesystem::path& path, const DecodeOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(FileSource source, FileSource::Open(path));
  if (source.remaining() > kMaxFileBytes) return Invalid("it is past the limit of 1 GiB");
  BELFRY_ASSIGN_OR_RETURN(const std::string bytes, source.ReadString(source.remaining()));
  return DecodeImage(bytes, options);
}

}  // namespace

bool StartsLikeImage(std::string_view bytes) {
  return bytes.starts_with(kJpegMagic) || bytes.starts_with(kPngMagic);
}

int ExifOrientation(std::string_view tiff) {
  constexpr uint64_t kOrientationTag = 0x0112;
  constexpr uint64_t kLongType = 4;
  constexpr uint64_t kEntryBytes = 12;
  const bool little_endian = tiff.starts_with("II");
  if (!little_endian && !tiff.starts_with("MM")) return 1;
  // Past the end, all numbers are 0.
  const auto number = [&](uint64_t at, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (little_endian ? bytes - 1 - i : i)]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint64_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace internal

absl::StatusOr<Tensor> DecodeImage(std::string_view bytes, const DecodeOptions& options) {
  BELFRY_RETURN_IF_ERROR(internal::CheckChannels(options.channels));
  if (!internal::StartsLikeImage(bytes)) return internal::UnknownFormat(bytes);
  BELFRY_ASSIGN_OR_RETURN(const internal::StoredImage stored,
                          bytes.starts_with(internal::kPngMagic)
                              ? internal::DecodePng(bytes)
                              : internal::DecodeJpeg(bytes, options));
  BELFRY_ASSIGN_OR_RETURN(const Tensor image,
                          internal::ConvertChannels(stored.pixels, options.channels));
  return internal::Orient(image, stored.orientation);
}

absl::StatusOr<Tensor> ReadImage(const std::filesystem::path& path, const DecodeOptions& options) {
  return internal::InFile(path, internal::Read(path, options));
}

absl::Status WritePng(const std::filesystem::path& path, const Tensor& image) {
  BELFRY_ASSIGN_OR_RETURN(const std::string bytes, internal::InFile(path, EncodePng(image)));
  return internal::WriteFileDurably(path, bytes);
}

}  // namespace belfry
