#include "belfry/data/pixel_range.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "belfry/base/log.h"
#include "belfry/formats/array_reader.h"
#include "belfry/formats/pixels.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::internal {
namespace {

constexpr double kRounding = 1e-3;       // Of whatever scaled the values.
constexpr double kMaxStrayShare = 0.01;  // Of the values that are not 0.
constexpr double kMaxStandardScore = 32;

// Calls `visit` with some rows at a time, for as long as it gives true.
template <typename Visit>
absl::Status InPieces(const ArrayReader& array, const Visit& visit) {
  constexpr int64_t kPieceBytes = 4 << 20;
  const int64_t rows = array.type().shape[0];
  const int64_t step = std::max<int64_t>(kPieceBytes / (array.type().bytes() / rows), 1);
  for (int64_t first = 0; first < rows; first += step) {
    BELFRY_ASSIGN_OR_RETURN(const Tensor piece, array.Rows(first, std::min(step, rows - first)));
    if (!visit(piece)) break;
  }
  return absl::OkStatus();
}

class Values {
 public:
  static absl::StatusOr<Values> Of(const ArrayReader& array) {
    Values values(array.element());
    BELFRY_RETURN_IF_ERROR(InPieces(array, [&](const Tensor& piece) {
      VisitDType(piece.dtype(), [&]<typename T>(T) {
        for (const T value : piece.values<T>()) values.Add(static_cast<double>(value));
      });
      return true;
    }));
    if (values.has_nan_) values.low_ = values.high_ = NAN;
    return values;
  }

  double low() const { return low_; }
  double high() const { return high_; }

  std::optional<PixelRange> LikeliestRange() const {
    if (!std::isfinite(low_) || !std::isfinite(high_)) return std::nullopt;
    if (Strays(kUnitRange) == 0) return kUnitRange;
    if (Strays(kSignedRange) == 0 && low_ < kMaxOvershoot - 1) return kSignedRange;
    if (!are_whole_ && NearlyFit(kUnitRange)) return kUnitRange;
    if (!are_whole_ && NearlyFit(kSignedRange) && low_ < -kMaxOvershoot) return kSignedRange;
    if (element_ == Element::kU16 && high_ > kByteRange.white) return kWordRange;
    // Small fractions are pictures that were scaled by their mean and deviation, not dark ones.
    const bool are_levels = (are_whole_ && low_ >= 0) || high_ > kMaxStandardScore;
    if (Strays(kByteRange) == 0 && are_levels) return kByteRange;
    return std::nullopt;
  }

  // By the extremes alone.
  std::optional<PixelRange> RangeWithoutRecord() const {
    if (is_float() && low_ >= -1 - kRounding && high_ <= 1 + kRounding) {
      return low_ < -kRounding ? kSignedRange : kUnitRange;
    }
    if (low_ >= 0 && high_ <= 255 + kRounding) return kByteRange;
    return LikeliestRange();
  }

  bool Allow(PixelRange range) const {
    if (!std::isfinite(low_) || !std::isfinite(high_) || !NearlyFit(range)) return false;
    if (range == kWordRange) return element_ == Element::kU16;
    if (range == kSignedRange) return is_float() || low_ < 0;
    if (range == kUnitRange) return true;
    return element_ != Element::kBool && (are_whole_ || Strays(kSignedRange) > 0);
  }

 private:
  explicit Values(Element element) : element_(element) {}

  bool is_float() const { return IsFloat(DTypeOfElement(element_)); }

  void Add(double value) {
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
    if (value == 0) return;
    ++nonzero_;
    has_nan_ |= std::isnan(value);
    are_whole_ = are_whole_ && value == std::floor(value);
    for (size_t i = 0; i < strays_.size(); ++i) {
      const auto [black, white] = kPixelRanges[i];
      const double margin = kMaxOvershoot * (white - black);
      strays_[i] += value < black - margin || value > white + margin ? 1 : 0;
    }
  }

  // How many values lie further outside than resampling would leave them.
  int64_t Strays(PixelRange range) const {
    return strays_[std::ranges::find(kPixelRanges, range) - kPixelRanges];
  }
  bool NearlyFit(PixelRange range) const { return Strays(range) <= kMaxStrayShare * nonzero_; }

  Element element_;
  double low_ = INFINITY;
  double high_ = -INFINITY;
  int64_t nonzero_ = 0;
  bool has_nan_ = false;
  bool are_whole_ = true;
  std::array<int64_t, std::size(kPixelRanges)> strays_{};
};

std::string Shown(PixelRange range) {
  return absl::StrCat("[", range.black, ", ", range.white, "]");
}

}  // namespace

absl::StatusOr<bool> HoldsPlainBytes(const ArrayReader& images) {
  if (images.element() != Element::kU8) return false;
  bool found = false;
  BELFRY_RETURN_IF_ERROR(InPieces(images, [&](const Tensor& piece) {
    found = std::ranges::any_of(piece.values<uint8_t>(), [](uint8_t value) { return value > 1; });
    return !found;
  }));
  return found;
}

absl::StatusOr<PixelRange> ChoosePixelRange(const ArrayReader& images,
                                            const RangeQuestion& question) {
  BELFRY_ASSIGN_OR_RETURN(const bool is_plain, HoldsPlainBytes(images));
  if (is_plain) return kByteRange;
  BELFRY_ASSIGN_OR_RETURN(const Values values, Values::Of(images));
  const std::optional<PixelRange>& known = question.known;
  std::optional<PixelRange> range =
      question.began_without_record ? values.RangeWithoutRecord() : values.LikeliestRange();
  if (known && values.Allow(*known)) range = known;
  const std::string span = absl::StrCat("from ", values.low(), " to ", values.high());
  if (!range) {
    return Invalid("pixels lie in [0, 255], [0, 1] or [-1, 1], or are uint16, but these go ", span);
  }
  const double rounding = kRounding * (range->white - range->black);
  if (values.low() < range->black - rounding || values.high() > range->white + rounding) {
    Log(absl::StrCat("Warning: the pixels of ", question.name, " go ", span,
                     ". They are clipped to ", Shown(*range), "."));
  }
  if (known && range != known && IsFloat(images.type().dtype)) {
    Log(absl::StrCat("Warning: the pixels of ", question.name, " go ", span,
                     ", so they are taken to lie in ", Shown(*range),
                     ". The training pictures lie in ", Shown(*known), "."));
  }
  WarnIfDark(question.name, values.high(), *range);
  return *range;
}

absl::StatusOr<bool> HasFineLevels(const ArrayReader& images, PixelRange range) {
  constexpr double kSlack = 0.1;  // Of a level. Bytes that were scaled in float16 stay within it.
  if (!IsFloat(images.type().dtype)) return false;
  const auto is_fine = [range](float value) {
    const double level = (value - range.black) * 255.0 / (range.white - range.black);
    return level > 0 && level < 255 && std::abs(level - std::round(level)) > kSlack;
  };
  bool found = false;
  BELFRY_RETURN_IF_ERROR(InPieces(images, [&](const Tensor& piece) {
    const Tensor floats = piece.Cast(kF32);
    found = std::ranges::any_of(floats.values<float>(), is_fine);
    return !found;
  }));
  return found;
}

void WarnIfDark(const std::string& name, double brightest, PixelRange range) {
  if (range.white == 1 || brightest <= 0 || brightest > range.white / 15.0) return;
  Log(absl::StrCat("Warning: the pictures of ", name, " are nearly black: their values reach ",
                   brightest, ", and white is ", range.white,
                   ". If they should not be, scale them up."));
}

}  // namespace belfry::internal
