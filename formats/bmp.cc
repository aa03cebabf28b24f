// Windows' bitmaps: a header, a palette or bit masks, and rows that are padded to four bytes and
// usually stored from the bottom up.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <vector>

#include "belfry/base/status.h"
#include "belfry/formats/image_codecs.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::internal {
namespace {

constexpr int64_t kFileHeaderBytes = 14;
constexpr int64_t kOs2HeaderBytes = 12;
constexpr int64_t kHeaderBytesWithAlphaMask = 56;
constexpr int64_t kMasksOffset = 54;

enum Compression : uint8_t { kPlain = 0, kRuns8 = 1, kRuns4 = 2, kMasks = 3, kMasksWithAlpha = 6 };

absl::Status CutShort() { return absl::DataLossError("the BMP is cut short"); }

class BmpDecoder {
 public:
  explicit BmpDecoder(std::string_view bytes)
      : bytes_(bytes),
        start_(Number(10, 4)),
        header_bytes_(Number(kFileHeaderBytes, 4)),
        is_os2_(header_bytes_ == kOs2HeaderBytes),
        width_(is_os2_ ? Number(18, 2) : static_cast<int32_t>(Number(18, 4))),
        signed_height_(is_os2_ ? Number(20, 2) : static_cast<int32_t>(Number(22, 4))),
        height_(std::abs(signed_height_)),
        bits_(Number(is_os2_ ? 24 : 28, 2)),
        compression_(is_os2_ ? 0 : Number(30, 4)),
        stride_((width_ * bits_ + 31) / 32 * 4) {}

  absl::StatusOr<StoredImage> Decode() const {
    if (std::max(start_, kFileHeaderBytes + header_bytes_) > std::ssize(bytes_)) return CutShort();
    BELFRY_RETURN_IF_ERROR(CheckPixelCount(height_, width_));
    const bool has_palette = bits_ == 1 || bits_ == 2 || bits_ == 4 || bits_ == 8;
    const bool has_runs =
        (compression_ == kRuns8 && bits_ == 8) || (compression_ == kRuns4 && bits_ == 4);
    const bool has_masks = compression_ == kMasks || compression_ == kMasksWithAlpha;
    const bool is_direct = bits_ == 16 || bits_ == 24 || bits_ == 32;
    if (!has_runs && !(is_direct && has_masks) &&
        !((has_palette || is_direct) && compression_ == kPlain)) {
      return Invalid("a BMP of ", bits_, " bits with the compression ", compression_,
                     " is not supported");
    }
    if (!has_runs &&
        start_ + (height_ - 1) * stride_ + (width_ * bits_ + 7) / 8 > std::ssize(bytes_)) {
      return CutShort();
    }
    if (is_direct) return ReadColors(Masks(has_masks));
    BELFRY_ASSIGN_OR_RETURN(Tensor indices, AllocatePixels(kU8, height_, width_, 1));
    if (has_runs) {
      BELFRY_RETURN_IF_ERROR(ReadRuns(indices));
    } else {
      for (int64_t y = 0; y < height_; ++y) {
        uint8_t* out = Row(indices, y);
        for (int64_t x = 0; x < width_; ++x) out[x] = Index(start_ + y * stride_, x);
      }
    }
    return FromPalette(indices, Palette());
  }

 private:
  // Little-endian. Past the end, 0.
  int64_t Number(int64_t at, int64_t size) const {
    int64_t value = 0;
    for (int64_t i = size - 1; i >= 0 && at + size <= std::ssize(bytes_); --i) {
      value = value << 8 | static_cast<uint8_t>(bytes_[at + i]);
    }
    return value;
  }

  // The `i`th of the indices that are packed from `at` on, highest bits first.
  uint8_t Index(int64_t at, int64_t i) const {
    return Number(at + i * bits_ / 8, 1) >> (8 - bits_ - i * bits_ % 8) & ((1 << bits_) - 1);
  }

  // Where the `y`th row of the file goes.
  uint8_t* Row(Tensor& pixels, int64_t y) const {
    const int64_t row = signed_height_ < 0 ? y : height_ - 1 - y;
    return &pixels.values<uint8_t>()[row * width_ * pixels.shape()[2]];
  }

  std::vector<Rgba> Palette() const {
    const int64_t entry_bytes = is_os2_ ? 3 : 4;
    std::vector<Rgba> palette;
    for (int64_t at = kFileHeaderBytes + header_bytes_;
         at + entry_bytes <= start_ && std::ssize(palette) < 1 << bits_; at += entry_bytes) {
      const auto byte = [&](int i) { return static_cast<uint8_t>(bytes_[at + i]); };
      palette.push_back({byte(2), byte(1), byte(0), 255});
    }
    return palette;
  }

  // Of red, green, blue and, if there is any, alpha.
  std::vector<uint32_t> Masks(bool are_given) const {
    if (!are_given && bits_ == 16) return {0x7c00, 0x3e0, 0x1f};
    if (!are_given) return {0xff0000, 0xff00, 0xff};
    const bool has_alpha =
        compression_ == kMasksWithAlpha || header_bytes_ >= kHeaderBytesWithAlphaMask;
    std::vector<uint32_t> masks(has_alpha && Number(kMasksOffset + 12, 4) != 0 ? 4 : 3);
    for (int64_t i = 0; i < std::ssize(masks); ++i) masks[i] = Number(kMasksOffset + 4 * i, 4);
    return masks;
  }

  absl::StatusOr<StoredImage> ReadColors(const std::vector<uint32_t>& masks) const {
    if (std::ranges::count(masks, 0) > 0)
      return absl::DataLossError("the BMP lacks a colour's mask");
    StoredImage image;
    BELFRY_ASSIGN_OR_RETURN(image.pixels, AllocatePixels(kU8, height_, width_, std::ssize(masks)));
    for (int64_t y = 0; y < height_; ++y) {
      uint8_t* out = Row(image.pixels, y);
      for (int64_t x = 0; x < width_; ++x) {
        const int64_t pixel = Number(start_ + y * stride_ + x * bits_ / 8, bits_ / 8);
        for (const uint32_t mask : masks) {
          const int64_t level = (pixel & mask) >> std::countr_zero(mask);
          const int64_t top = mask >> std::countr_zero(mask);
          *out++ = top == 255 ? level : (level * 255 + top / 2) / top;
        }
      }
    }
    return image;
  }

  // Pairs of bytes: a count and what to repeat, or 0 and a command.
  absl::Status ReadRuns(Tensor& indices) const {
    enum Command : uint8_t { kEndOfRow, kEndOfPicture, kMove };
    std::ranges::fill(indices.values<uint8_t>(), 0);
    int64_t x = 0;
    int64_t y = 0;
    const auto put = [&](uint8_t index) {
      if (x < width_) Row(indices, y)[x++] = index;
    };
    for (int64_t at = start_; y < height_; at += 2) {
      if (at + 2 > std::ssize(bytes_)) return CutShort();
      const int64_t count = Number(at, 1);
      const int64_t second = Number(at + 1, 1);
      if (count > 0) {
        for (int64_t i = 0; i < count; ++i) put(Index(at + 1, i % (8 / bits_)));
      } else if (second == kEndOfRow) {
        x = 0;
        ++y;
      } else if (second == kEndOfPicture) {
        break;
      } else if (second == kMove) {
        at += 2;
        x += Number(at, 1);
        y += Number(at + 1, 1);
      } else {  // That many indices follow, padded to whole pairs.
        for (int64_t i = 0; i < second; ++i) put(Index(at + 2, i));
        at += (second * bits_ + 15) / 16 * 2;
      }
    }
    return absl::OkStatus();
  }

  std::string_view bytes_;
  int64_t start_;  // Of the rows.
  int64_t header_bytes_;
  bool is_os2_;
  int64_t width_;
  int64_t signed_height_;
  int64_t height_;
  int64_t bits_;
  int64_t compression_;
  int64_t stride_;
};

}  // namespace

absl::StatusOr<StoredImage> DecodeBmp(std::string_view bytes) { return BmpDecoder(bytes).Decode(); }

}  // namespace belfry::internal
