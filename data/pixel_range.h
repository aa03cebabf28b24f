// Which values of an array of pictures are black and white.
#ifndef BELFRY_DATA_PIXEL_RANGE_H_
#define BELFRY_DATA_PIXEL_RANGE_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace belfry::internal {

class ArrayReader;

struct PixelRange {
  int black = 0;
  int white = 255;

  bool operator==(const PixelRange&) const = default;
};

inline constexpr PixelRange kUnitRange = {0, 1};
inline constexpr PixelRange kSignedRange = {-1, 1};
inline constexpr PixelRange kByteRange = {0, 255};
inline constexpr PixelRange kWordRange = {0, 65535};
inline constexpr PixelRange kPixelRanges[] = {kUnitRange, kSignedRange, kByteRange, kWordRange};

// Whether it is u8 with a value above 1, which leaves no doubt.
absl::StatusOr<bool> HoldsPlainBytes(const ArrayReader& images);

struct RangeQuestion {
  std::string name;  // Of the data, for messages.
  std::optional<PixelRange>
      known;  // Of the training pictures. Is kept unless the values rule it out.
  bool began_without_record = false;
};

// Reads the array in pieces. A few stray values do not decide the range; they are warned of.
absl::StatusOr<PixelRange> ChoosePixelRange(const ArrayReader& images,
                                            const RangeQuestion& question);

// Whether it holds floats that rounding to the 256 levels of `range` would change.
absl::StatusOr<bool> HasFineLevels(const ArrayReader& images, PixelRange range);

// Warns if `brightest` is so far below white that the range is probably not the owner's.
void WarnIfDark(const std::string& name, double brightest, PixelRange range);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_PIXEL_RANGE_H_
