// libtiff's own conversion to RGBA knows every colour space, but keeps only 8 bits, no palette
// indices, and no colour under alpha. So grey, RGB and palette pictures are read sample by sample.
#include <tiffio.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <vector>

#include "belfry/base/status.h"
#include "belfry/formats/image_codecs.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMaxBlockBytes = int64_t{1} << 30;  // Of a strip or a tile, unpacked.

// The file, for libtiff's callbacks.
struct Cursor {
  std::string_view bytes;
  toff_t at = 0;

  static tmsize_t Read(thandle_t handle, void* out, tmsize_t size) {
    auto& [bytes, at] = *static_cast<Cursor*>(handle);
    const size_t count = at < bytes.size() ? bytes.copy(static_cast<char*>(out), size, at) : 0;
    at += count;
    return static_cast<tmsize_t>(count);
  }
  static tmsize_t Write(thandle_t, void*, tmsize_t) { return -1; }
  static toff_t Seek(thandle_t handle, toff_t offset, int whence) {
    auto& [bytes, at] = *static_cast<Cursor*>(handle);
    return at = offset + (whence == SEEK_SET ? 0 : whence == SEEK_CUR ? at : bytes.size());
  }
  static int Close(thandle_t) { return 0; }
  static toff_t Size(thandle_t handle) { return static_cast<Cursor*>(handle)->bytes.size(); }
};

template <typename T>
void DivideByAlpha(std::span<T> values, int64_t channels) {
  for (size_t at = 0; at < values.size(); at += channels) {
    const float alpha = values[at + channels - 1];
    for (T& value : values.subspan(at, alpha > 0 ? channels - 1 : 0)) {
      value = std::min(value * 255.0F / alpha + (std::is_integral_v<T> ? 0.5F : 0), 255.0F);
    }
  }
}

class TiffDecoder {
 public:
  explicit TiffDecoder(std::string_view bytes) : cursor_{bytes} {
    TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
    if (options == nullptr) return;
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, kMaxBlockBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options, OnError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options, OnWarning, nullptr);
    tiff_ = TIFFClientOpenExt("TIFF", "rm", &cursor_, Cursor::Read, Cursor::Write, Cursor::Seek,
                              Cursor::Close, Cursor::Size, nullptr, nullptr, options);
    TIFFOpenOptionsFree(options);
  }
  ~TiffDecoder() {
    if (tiff_ != nullptr) TIFFClose(tiff_);
  }
  TiffDecoder(const TiffDecoder&) = delete;
  TiffDecoder& operator=(const TiffDecoder&) = delete;

  absl::StatusOr<StoredImage> Decode() {
    if (tiff_ == nullptr) return Failure();
    height_ = Field<uint32_t>(TIFFTAG_IMAGELENGTH);
    width_ = Field<uint32_t>(TIFFTAG_IMAGEWIDTH);
    bits_ = Field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    samples_ = Field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    photometric_ = Field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    BELFRY_RETURN_IF_ERROR(CheckPixelCount(height_, width_));
    const int format = Field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    const bool is_float = format == SAMPLEFORMAT_IEEEFP && bits_ == 32;
    if (!is_float && (format != SAMPLEFORMAT_UINT || bits_ > 16)) {
      return Invalid(
          "the TIFF's samples are neither unsigned numbers of up to 16 bits nor float32");
    }
    const bool is_plain =
        photometric_ <= PHOTOMETRIC_RGB && (bits_ == 8 || bits_ == 16 || is_float);
    const bool has_indices = photometric_ == PHOTOMETRIC_PALETTE && bits_ == 8 && samples_ == 1;
    BELFRY_ASSIGN_OR_RETURN(StoredImage image, is_plain      ? ReadLevels()
                                               : has_indices ? ReadIndices()
                                                             : ReadAsRgba());
    image.orientation = std::clamp<int>(Field<uint16_t>(TIFFTAG_ORIENTATION), 1, 8);
    return image;
  }

 private:
  static int OnError(TIFF*, void* self, const char*, const char* format, va_list arguments) {
    auto& error = static_cast<TiffDecoder*>(self)->error_;
    std::vsnprintf(error, sizeof(error), format, arguments);
    return 1;
  }
  // Warnings are about tags that libtiff does not know, or has mended.
  static int OnWarning(TIFF*, void*, const char*, const char*, va_list) { return 1; }

  absl::Status Failure() const {
    return absl::DataLossError(absl::StrCat("the TIFF is damaged or not supported: ", error_));
  }

  template <typename T>
  T Field(uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_, tag, &value);
    return value;
  }

  // What the first sample beyond the colours is.
  int ExtraSample() const {
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff_, TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return count > 0 ? kinds[0] : EXTRASAMPLE_UNSPECIFIED;
  }

  // Fills `pixels` from the first samples of each pixel. A strip is a tile as wide as the picture.
  template <typename Sample, typename T>
  absl::Status ReadSamples(Tensor& pixels) {
    const bool is_tiled = TIFFIsTiled(tiff_) != 0;
    const bool is_planar = Field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int64_t columns = is_tiled ? Field<uint32_t>(TIFFTAG_TILEWIDTH) : width_;
    const int64_t rows = is_tiled
                             ? Field<uint32_t>(TIFFTAG_TILELENGTH)
                             : std::min<int64_t>(Field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height_);
    const int64_t step = is_planar ? 1 : samples_;
    const int64_t row_bytes = columns * step * int64_t{sizeof(Sample)};
    if (rows < 1 || columns < 1 || rows > kMaxBlockBytes / row_bytes) {
      return Invalid("a strip or tile of the TIFF is empty, or past the limit of 1 GiB");
    }
    BELFRY_ASSIGN_OR_RETURN(Tensor block, Tensor::Allocate({kU8, {rows * row_bytes}}));
    auto* in = reinterpret_cast<Sample*>(block.bytes().data());
    const int64_t channels = pixels.shape()[2];
    const int64_t together = is_planar ? 1 : channels;
    T* out = pixels.values<T>().data();
    for (int64_t plane = 0; plane < channels; plane += together) {
      for (int64_t top = 0; top < height_; top += rows) {
        const int64_t used_rows = std::min(rows, height_ - top);
        for (int64_t left = 0; left < width_; left += columns) {
          const tmsize_t read =
              is_tiled ? TIFFReadEncodedTile(tiff_, TIFFComputeTile(tiff_, left, top, 0, plane), in,
                                             rows * row_bytes)
                       : TIFFReadEncodedStrip(tiff_, TIFFComputeStrip(tiff_, top, plane), in,
                                              used_rows * row_bytes);
          if (read < used_rows * row_bytes) return Failure();
          for (int64_t y = 0; y < used_rows; ++y) {
            for (int64_t x = 0; x < std::min(columns, width_ - left); ++x) {
              std::copy_n(in + (y * columns + x) * step, together,
                          out + ((top + y) * width_ + left + x) * channels + plane);
            }
          }
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadDeepSamples(Tensor& pixels) {
    const std::span<float> levels = pixels.values<float>();
    if (bits_ == 16) {
      BELFRY_RETURN_IF_ERROR((ReadSamples<uint16_t, float>(pixels)));
      for (float& level : levels) level /= 257;
      return absl::OkStatus();
    }
    BELFRY_RETURN_IF_ERROR((ReadSamples<float, float>(pixels)));
    for (float& level : levels) {
      if (!(level >= -kMaxOvershoot && level <= 1 + kMaxOvershoot)) {
        return Invalid("the floats of a TIFF go from 0 to 1, but it has ", level);
      }
      level = std::clamp(level, 0.0F, 1.0F) * 255;
    }
    return absl::OkStatus();
  }

  template <typename T>
  void Interpret(std::span<T> values, int64_t channels) const {
    if (photometric_ == PHOTOMETRIC_MINISWHITE) {
      for (size_t at = 0; at < values.size(); at += channels) values[at] = 255 - values[at];
    }
    if (channels % 2 == 0 && ExtraSample() == EXTRASAMPLE_ASSOCALPHA)
      DivideByAlpha(values, channels);
  }

  absl::StatusOr<StoredImage> ReadLevels() {
    const int colors = photometric_ == PHOTOMETRIC_RGB ? 3 : 1;
    const int channels = colors + (ExtraSample() == EXTRASAMPLE_UNSPECIFIED ? 0 : 1);
    // RGB is often padded to four samples.
    if (samples_ != channels && !(colors == 3 && samples_ == 4)) {
      return Invalid("the TIFF has ", samples_, " bands, which are not grey or RGB, and alpha");
    }
    StoredImage image;
    BELFRY_ASSIGN_OR_RETURN(image.pixels,
                            AllocatePixels(bits_ == 8 ? kU8 : kF32, height_, width_, channels));
    if (bits_ == 8) {
      BELFRY_RETURN_IF_ERROR((ReadSamples<uint8_t, uint8_t>(image.pixels)));
      Interpret(image.pixels.values<uint8_t>(), channels);
    } else {
      BELFRY_RETURN_IF_ERROR(ReadDeepSamples(image.pixels));
      Interpret(image.pixels.values<float>(), channels);
    }
    return image;
  }

  absl::StatusOr<StoredImage> ReadIndices() {
    const uint16_t* maps[3] = {};
    if (TIFFGetField(tiff_, TIFFTAG_COLORMAP, &maps[0], &maps[1], &maps[2]) == 0) return Failure();
    std::vector<Rgba> palette(256, {0, 0, 0, 255});
    for (int i = 0; i < 256; ++i) {
      for (int color = 0; color < 3; ++color) palette[i][color] = maps[color][i] >> 8;
    }
    BELFRY_ASSIGN_OR_RETURN(Tensor indices, AllocatePixels(kU8, height_, width_, 1));
    BELFRY_RETURN_IF_ERROR((ReadSamples<uint8_t, uint8_t>(indices)));
    return FromPalette(indices, palette);
  }

  absl::StatusOr<StoredImage> ReadAsRgba() {
    StoredImage image;
    BELFRY_ASSIGN_OR_RETURN(image.pixels, AllocatePixels(kU8, height_, width_, 4));
    // Asked for the file's own orientation, libtiff leaves the rows as they are.
    if (TIFFReadRGBAImageOriented(tiff_, width_, height_,
                                  reinterpret_cast<uint32_t*>(image.pixels.bytes().data()),
                                  Field<uint16_t>(TIFFTAG_ORIENTATION), 1) == 0) {
      return Failure();
    }
    DivideByAlpha(image.pixels.values<uint8_t>(), 4);
    return image;
  }

  Cursor cursor_;
  char error_[200] = {};
  TIFF* tiff_ = nullptr;
  int64_t height_ = 0;
  int64_t width_ = 0;
  int bits_ = 0;
  int samples_ = 0;
  int photometric_ = 0;
};

}  // namespace

absl::StatusOr<StoredImage> DecodeTiff(std::string_view bytes) {
  return TiffDecoder(bytes).Decode();
}

}  // namespace belfry::internal
