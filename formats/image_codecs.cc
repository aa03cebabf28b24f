#include "belfry/formats/image_codecs.h"

#include <re2/re2.h>

#include <algorithm>
#include <optional>

#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::internal {
namespace {

std::optional<int> ExifOrientation(std::string_view tiff) {
  constexpr uint64_t kOrientationTag = 0x0112;
  constexpr uint64_t kLongType = 4;
  constexpr uint64_t kEntryBytes = 12;
  const bool little_endian = tiff.starts_with("II");
  if (!little_endian && !tiff.starts_with("MM")) return std::nullopt;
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
  return std::nullopt;
}

}  // namespace

int OrientationOf(std::string_view exif, std::string_view xmp) {
  if (const auto given = ExifOrientation(absl::StripPrefix(exif, {"Exif\0\0", 6}))) return *given;
  static const LazyRE2 kInXmp = {R"(tiff:Orientation(?:=["']|>)([1-8]))", RE2::Latin1};
  int orientation = 1;
  return RE2::PartialMatch(xmp, *kInXmp, &orientation) ? orientation : 1;
}

absl::StatusOr<Tensor> AllocatePixels(DType dtype, int64_t height, int64_t width,
                                      int64_t channels) {
  BELFRY_RETURN_IF_ERROR(CheckPixelCount(height, width));
  return Tensor::Allocate({dtype, {height, width, channels}});
}

absl::StatusOr<StoredImage> FromPalette(const Tensor& indices, std::span<const Rgba> palette) {
  std::array<Rgba, 256> colors;
  colors.fill({0, 0, 0, 255});
  std::ranges::copy(palette.first(std::min(palette.size(), colors.size())), colors.begin());
  const bool is_opaque = std::ranges::all_of(colors, [](const Rgba& c) { return c[3] == 255; });
  const int channels = is_opaque ? 3 : 4;
  StoredImage image;
  BELFRY_ASSIGN_OR_RETURN(image.pixels,
                          AllocatePixels(kU8, indices.shape()[0], indices.shape()[1], channels));
  uint8_t* out = image.pixels.values<uint8_t>().data();
  for (const uint8_t index : indices.values<uint8_t>()) {
    out = std::copy_n(colors[index].begin(), channels, out);
  }
  if (std::ranges::any_of(colors, [](const Rgba& c) { return c[0] != c[1] || c[1] != c[2]; })) {
    image.indices = indices;
  }
  return image;
}

}  // namespace belfry::internal
