#include <png.h>

#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"
#include "belfry/formats/image_codecs.h"
#include "belfry/formats/image_internal.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry {
namespace internal {
namespace {

// ImageMagick and GIMP write EXIF data as text: a name, a length, and lines of hex digits.
std::string FromRawProfile(std::string_view text) {
  const std::vector<std::string_view> words =
      absl::StrSplit(text, absl::ByAsciiWhitespace(), absl::SkipEmpty());
  std::string bytes;
  const bool is_hex =
      words.size() > 2 &&
      absl::HexStringToBytes(absl::StrJoin(words.begin() + 2, words.end(), ""), &bytes);
  return is_hex ? bytes : "";
}

// From big-endian samples of 16 bits, two bytes each.
absl::StatusOr<Tensor> FromWords(const Tensor& words) {
  const Shape& shape = words.shape();
  BELFRY_ASSIGN_OR_RETURN(Tensor pixels, AllocatePixels(kF32, shape[0], shape[1], shape[2] / 2));
  const uint8_t* in = words.values<uint8_t>().data();
  for (float& level : pixels.values<float>()) {
    level = static_cast<float>(in[0] << 8 | in[1]) / 257;
    in += 2;
  }
  return pixels;
}

// libpng reports errors by a long jump, which runs no destructors. So all that has one is a member
// here, and the steps given to Try() hold plain values only.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes)
      : bytes_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  absl::StatusOr<StoredImage> Decode() {
    if (info_ == nullptr) return absl::ResourceExhaustedError("out of memory");
    int passes = 1;
    BELFRY_RETURN_IF_ERROR(Try([&] {
      png_set_read_fn(png_, this, OnRead);
      png_read_info(png_, info_);
      has_palette() ? png_set_packing(png_) : png_set_expand(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    }));
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    const bool is_deep = png_get_bit_depth(png_, info_) == 16;
    const int64_t pixel_bytes = png_get_channels(png_, info_) * int64_t{is_deep ? 2 : 1};
    StoredImage image;
    BELFRY_ASSIGN_OR_RETURN(image.pixels, AllocatePixels(kU8, height, width, pixel_bytes));
    uint8_t* out = image.pixels.values<uint8_t>().data();
    BELFRY_RETURN_IF_ERROR(Try([&] {
      for (int64_t row = 0; row < passes * height; ++row) {
        png_read_row(png_, out + row % height * width * pixel_bytes, nullptr);
      }
      png_read_end(png_, info_);
    }));
    if (has_palette()) {
      BELFRY_ASSIGN_OR_RETURN(image, FromPalette(image.pixels, Palette()));
    } else if (is_deep) {
      BELFRY_ASSIGN_OR_RETURN(image.pixels, FromWords(image.pixels));
    }
    image.orientation = Orientation();
    return image;
  }

 private:
  bool has_palette() const { return png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE; }

  std::vector<Rgba> Palette() const {
    png_colorp colors = nullptr;
    png_bytep alphas = nullptr;
    int color_count = 0;
    int alpha_count = 0;
    png_get_PLTE(png_, info_, &colors, &color_count);
    png_get_tRNS(png_, info_, &alphas, &alpha_count, nullptr);
    std::vector<Rgba> palette(color_count);
    for (int i = 0; i < color_count; ++i) {
      palette[i] = {colors[i].red, colors[i].green, colors[i].blue,
                    i < alpha_count ? alphas[i] : uint8_t{255}};
    }
    return palette;
  }

  int Orientation() const {
    std::string exif;
    std::string_view xmp;
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    for (const png_text& entry : std::span(texts, count)) {
      const std::string_view key = entry.key;
      if (key == "XML:com.adobe.xmp") xmp = entry.text;
      if (key == "Raw profile type exif" || key == "Raw profile type APP1") {
        exif = FromRawProfile(entry.text);
      }
    }
    png_uint_32 size = 0;
    png_bytep chunk = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &chunk) != 0) exif.assign(chunk, chunk + size);
    return OrientationOf(exif, xmp);
  }

  template <typename Step>
  absl::Status Try(const Step& step) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      return absl::DataLossError(absl::StrCat("the PNG is damaged: ", error_));
    }
    step();
    return absl::OkStatus();
  }

  static void OnError(png_structp png, png_const_charp message) {
    auto* self = static_cast<PngDecoder*>(png_get_error_ptr(png));
    std::snprintf(self->error_, sizeof(self->error_), "%s", message);
    png_longjmp(png, 1);
  }

  // Warnings are about colour profiles and the like, never about pixels.
  static void OnWarning(png_structp, png_const_charp) {}

  static void OnRead(png_structp png, png_bytep out, size_t size) {
    std::string_view& bytes = static_cast<PngDecoder*>(png_get_io_ptr(png))->bytes_;
    if (size > bytes.size()) png_error(png, "it is cut short");
    std::copy_n(bytes.begin(), size, out);
    bytes.remove_prefix(size);
  }

  std::string_view bytes_;
  char error_[200] = {};
  png_structp png_;
  png_infop info_;
};

// `words` are big-endian. libpng's simplified writer would mark them as linear light.
bool EncodeWords(const Shape& shape, const uint8_t* words, std::string& bytes) {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  if (info == nullptr || setjmp(png_jmpbuf(png)) != 0) {
    png_destroy_write_struct(&png, &info);
    return false;
  }
  const png_rw_ptr append = [](png_structp to, png_bytep data, size_t size) {
    static_cast<std::string*>(png_get_io_ptr(to))->append(data, data + size);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  const int colors = shape[2] == 1   ? PNG_COLOR_TYPE_GRAY
                     : shape[2] == 3 ? PNG_COLOR_TYPE_RGB
                                     : PNG_COLOR_TYPE_RGBA;
  png_set_IHDR(png, info, shape[1], shape[0], 16, colors, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  for (int64_t row = 0; row < shape[0]; ++row)
    png_write_row(png, words + row * shape[1] * shape[2] * 2);
  png_write_end(png, info);
  png_destroy_write_struct(&png, &info);
  return true;
}

}  // namespace

absl::StatusOr<StoredImage> DecodePng(std::string_view bytes) { return PngDecoder(bytes).Decode(); }

absl::Status WriteDeepPng(const std::filesystem::path& path, const Tensor& image) {
  BELFRY_RETURN_IF_ERROR(CheckPixelCount(image.shape()[0], image.shape()[1]));
  BELFRY_RETURN_IF_ERROR(CheckChannels(image.shape()[2]));
  std::vector<uint8_t> words;
  for (const float value : image.values<float>()) {
    const int64_t level = value > -1 ? std::lround((std::min(value, 1.0F) + 1.0) / 2 * 65535) : 0;
    words.insert(words.end(), {static_cast<uint8_t>(level >> 8), static_cast<uint8_t>(level)});
  }
  std::string bytes;
  if (!EncodeWords(image.shape(), words.data(), bytes)) {
    return Invalid("cannot encode ", image.type(), " as a PNG");
  }
  return WriteFileDurably(path, bytes);
}

}  // namespace internal

absl::StatusOr<std::string> EncodePng(const Tensor& image) {
  const Shape& shape = image.shape();
  if (image.dtype() != kU8 || shape.rank() != 3) {
    return Invalid("a picture is u8[height, width, channels], not ", image.type());
  }
  BELFRY_RETURN_IF_ERROR(internal::CheckPixelCount(shape[0], shape[1]));
  BELFRY_RETURN_IF_ERROR(internal::CheckChannels(shape[2]));
  png_image png{.version = PNG_IMAGE_VERSION};
  png.height = shape[0];
  png.width = shape[1];
  png.format = shape[2] == 1 ? PNG_FORMAT_GRAY : shape[2] == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (!png_image_write_to_memory(&png, bytes.data(), &size, 0, image.bytes().data(), 0, nullptr)) {
    return Invalid("cannot encode ", image.type(), " as a PNG: ", png.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace belfry
