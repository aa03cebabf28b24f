#include "belfry/formats/image.h"

#include "belfry/base/file.h"
#include "belfry/formats/byte_source.h"
#include "belfry/formats/image_codecs.h"
#include "belfry/formats/image_internal.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry {
namespace internal {
namespace {

using namespace std::string_view_literals;

enum class Codec { kNone, kBmp, kGif, kHeif, kJpeg, kPng, kTiff, kWebp };

Codec CodecOf(std::string_view bytes) {
  const auto has = [bytes](size_t offset, std::string_view magic) {
    return bytes.size() > offset && bytes.substr(offset).starts_with(magic);
  };
  if (has(0, "\xff\xd8\xff")) return Codec::kJpeg;
  if (has(0, "\x89PNG\r\n\x1a\n")) return Codec::kPng;
  if (has(0, "RIFF") && has(8, "WEBP")) return Codec::kWebp;
  if (has(0, "GIF87a") || has(0, "GIF89a")) return Codec::kGif;
  // Text may start with "BM" too, but has no zeros where the size of the header is.
  if (has(0, "BM") && has(15, "\0\0\0"sv)) return Codec::kBmp;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (has(0, magic)) return Codec::kTiff;
  }
  return has(4, "ftyp") ? Codec::kHeif : Codec::kNone;
}

absl::StatusOr<StoredImage> DecodeAsStored(std::string_view bytes, const DecodeOptions& options) {
  switch (CodecOf(bytes)) {
    case Codec::kBmp:
      return DecodeBmp(bytes);
    case Codec::kGif:
      return DecodeGif(bytes);
    case Codec::kJpeg:
      return DecodeJpeg(bytes, options);
    case Codec::kPng:
      return DecodePng(bytes);
    case Codec::kTiff:
      return DecodeTiff(bytes);
    case Codec::kWebp:
      return DecodeWebp(bytes);
    case Codec::kHeif:
      return Invalid("its format is HEIF or AVIF; convert it to JPEG or PNG");
    case Codec::kNone:
      break;
  }
  return Invalid(bytes.empty() ? "the file is empty"
                               : "it is no JPEG, PNG, WebP, TIFF, GIF or BMP");
}

absl::StatusOr<StoredImage> DecodeUpright(std::string_view bytes, const DecodeOptions& options) {
  BELFRY_RETURN_IF_ERROR(CheckChannels(options.channels));
  BELFRY_ASSIGN_OR_RETURN(const StoredImage stored, DecodeAsStored(bytes, options));
  StoredImage image;
  BELFRY_ASSIGN_OR_RETURN(image.pixels, Orient(stored.pixels, stored.orientation));
  if (stored.indices.num_elements() > 0) {
    BELFRY_ASSIGN_OR_RETURN(image.indices, Orient(stored.indices, stored.orientation));
  }
  return image;
}

absl::StatusOr<StoredImage> Read(const std::filesystem::path& path, const DecodeOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(FileSource source, FileSource::Open(path));
  if (source.remaining() > internal::kMaxImageBytes)
    return Invalid("it is past the limit of 1 GiB");
  BELFRY_ASSIGN_OR_RETURN(const std::string bytes, source.ReadString(source.remaining()));
  return DecodeUpright(bytes, options);
}

absl::StatusOr<Tensor> InBytes(const StoredImage& image, int channels) {
  const Tensor& pixels = image.pixels;
  return ConvertChannels(pixels.dtype() == kU8 ? pixels : ToPixels(pixels, 0, 255), channels);
}

}  // namespace

bool StartsLikeImage(std::string_view bytes) {
  const Codec codec = CodecOf(bytes);
  return codec != Codec::kNone && codec != Codec::kHeif && codec != Codec::kTiff;
}

absl::StatusOr<StoredImage> ReadStoredImage(const std::filesystem::path& path,
                                            const DecodeOptions& options) {
  return InFile(path, Read(path, options));
}

}  // namespace internal

absl::StatusOr<Tensor> DecodeImage(std::string_view bytes, const DecodeOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(const auto image, internal::DecodeUpright(bytes, options));
  return internal::InBytes(image, options.channels);
}

absl::StatusOr<Tensor> ReadImage(const std::filesystem::path& path, const DecodeOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(const auto image, internal::ReadStoredImage(path, options));
  return internal::InBytes(image, options.channels);
}

absl::Status WritePng(const std::filesystem::path& path, const Tensor& image) {
  BELFRY_ASSIGN_OR_RETURN(const std::string bytes, internal::InFile(path, EncodePng(image)));
  return internal::WriteFileDurably(path, bytes);
}

}  // namespace belfry
