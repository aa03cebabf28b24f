#include "belfry/tasks/pictures/tiles.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/formats/pixels_internal.h"
#include "belfry/ops/geometry.h"
#include "belfry/tasks/pictures/picture_tensors.h"
#include "belfry/tasks/pictures/receptive_field.h"

namespace belfry::internal {
namespace {

constexpr int64_t kProbedSide = 192;
constexpr int64_t kBlendedPeriod = 16;
constexpr int64_t kMaxBlendedMargin = 32;

// Along one axis. All tiles have one length, so one plan serves them, and they lie within the
// padded picture, so that its borders are theirs.
struct Cuts {
  int64_t length;
  std::vector<int64_t> starts;

  // Where a tile's part of the result begins: in the middle of its overlap with the one before.
  int64_t Seam(size_t tile, const Reach& reach) const {
    return std::llround((starts[tile] + reach.before + starts[tile - 1] + length - reach.after) /
                        2 / reach.step);
  }
};

// A strided layer pads by the length's remainder, so a tile has the picture's.
Cuts Cut(int64_t size, int64_t longest, const Reach& reach) {
  const int64_t period = reach.period;
  const auto overlap = static_cast<int64_t>(std::ceil(reach.before + reach.after + 2 * reach.step));
  longest = std::max(longest, overlap + std::max(overlap / 2, 2 * period));
  if (size <= longest) return {size, {0}};
  const int64_t max_stride = (longest - overlap) / period * period;
  const int64_t count = DivideUp(size - overlap, max_stride);
  // Evenly spread, with the last one ending where the picture does.
  const int64_t periods =
      (size - overlap - RoundUp(DivideUp(size - overlap, count), period)) / period;
  Cuts cuts{size - periods * period, {0}};
  for (int64_t i = 1; i < count && periods > 0; ++i)
    cuts.starts.push_back(i * periods / (count - 1) * period);
  return cuts;
}

// The part of a tile's result that is used, in the whole result's pixels. Over the first `ramp` of
// them, it fades in.
struct Part {
  int64_t origin;
  int64_t first;
  int64_t end;
  int64_t ramp = 0;

  float WeightAt(int64_t at) const {
    return std::min(static_cast<float>(at - first + 1) / static_cast<float>(ramp + 1), 1.0F);
  }
};

Part PartOf(const Cuts& cuts, size_t tile, const Reach& reach, int64_t size, bool blends) {
  const auto scaled = [&](int64_t at) { return std::llround(at / reach.step); };
  const int64_t origin = scaled(cuts.starts[tile]);
  if (blends) {
    const int64_t ramp = tile == 0 ? 0 : scaled(cuts.starts[tile - 1] + cuts.length) - origin;
    return {origin, origin, std::min<int64_t>(origin + scaled(cuts.length), size), ramp};
  }
  const int64_t end =
      tile + 1 == cuts.starts.size() ? size : std::min(cuts.Seam(tile + 1, reach), size);
  return {origin, tile == 0 ? 0 : cuts.Seam(tile, reach), end};
}

template <typename T>
absl::Status Paste(const Tensor& tile, const Part& rows, const Part& columns, Tensor& result) {
  if (rows.end - rows.origin > tile.shape()[0] || columns.end - columns.origin > tile.shape()[1]) {
    return Invalid(
        "the model's result does not grow in step with the picture, so it cannot be tiled; raise "
        "--memory-mib");
  }
  const int64_t channels = result.shape()[2];
  for (int64_t y = rows.first; y < rows.end; ++y) {
    const T* const from = tile.values<T>().data() + (y - rows.origin) * tile.shape()[1] * channels;
    T* const to = result.values<T>().data() + y * result.shape()[1] * channels;
    for (int64_t x = columns.first; x < columns.end; ++x) {
      const float weight = rows.WeightAt(y) * columns.WeightAt(x);
      for (int64_t c = 0; c < channels; ++c) {
        const T value = from[(x - columns.origin) * channels + c];
        T& old = to[x * channels + c];
        old =
            weight == 1
                ? value
                : static_cast<T>(old + weight * (value - old) + (std::is_integral_v<T> ? 0.5F : 0));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> TransformInTiles(const PictureFunction& function, const Tensor& picture,
                                        int64_t multiple, int64_t memory_mib) {
  const Shape& given = picture.shape();
  const Shape padded = {1, RoundUp(given[0], multiple), RoundUp(given[1], multiple), given[2]};
  double pixels = HUGE_VAL;  // That fit at once.
  if (function.input().shape()[1] == kAny && function.input().shape()[2] == kAny) {
    const int64_t side = RoundUp(kProbedSide, multiple);
    const Shape probe = {1, std::min(padded[1], side), std::min(padded[2], side), given[2]};
    const absl::StatusOr<int64_t> bytes = function.TemporaryBytes(probe);
    if (bytes.ok())
      pixels = 0x1p20 * memory_mib / std::max<int64_t>(*bytes, 1) * probe[1] * probe[2];
  }
  if (pixels >= static_cast<double>(padded[1] * padded[2])) {
    BELFRY_ASSIGN_OR_RETURN(const Tensor values, function.Transform(picture, multiple));
    return AsDeepAs(picture, values);
  }

  BELFRY_ASSIGN_OR_RETURN(ReceptiveField field,
                          ReceptiveFieldOf(function.output(), function.input(), padded));
  const bool blends = !field.global_op.empty();
  const auto side = static_cast<int64_t>(std::sqrt(pixels));
  for (int axis = 0; axis < 2; ++axis) {
    Reach& reach = field.reach[axis];
    const auto margin = static_cast<double>(std::min(side / 8, kMaxBlendedMargin));
    if (blends)
      reach = {static_cast<double>(padded[axis + 1]) / field.result[axis + 1], margin, margin,
               kBlendedPeriod};
    reach = {reach.step, std::max(reach.before, 0.0), std::max(reach.after, 0.0),
             std::lcm(reach.period, multiple)};
  }
  const Cuts down =
      Cut(padded[1], std::max(side, static_cast<int64_t>(pixels / padded[2])), field.reach[0]);
  const Cuts across = Cut(padded[2], static_cast<int64_t>(pixels / down.length), field.reach[1]);
  const int64_t height = field.result[1] * given[0] / padded[1];
  const int64_t width = field.result[2] * given[1] / padded[2];
  BELFRY_RETURN_IF_ERROR(CheckPixelCount(height, width));
  Tensor result(picture.dtype() == kU8 ? kU8 : kF32, {height, width, field.result[3]});

  const size_t count = down.starts.size() * across.starts.size();
  Log(absl::StrCat("The picture goes through in ", count, " tiles of ", down.length, "x",
                   across.length, "."));
  if (static_cast<double>(down.length * across.length) > 1.25 * pixels)
    Log("Warning: the model needs tiles so large that they exceed --memory-mib.");
  if (blends && count > 1) {
    Log(absl::StrCat(
        "The model looks at the whole picture, in ", field.global_op,
        ", so the tiles are blended and the result differs. A larger --memory-mib takes fewer."));
  }
  using Clock = std::chrono::steady_clock;
  Clock::time_point reported = Clock::now();
  for (size_t tile = 0; tile < count; ++tile) {
    const size_t row = tile / across.starts.size();
    const size_t column = tile % across.starts.size();
    BELFRY_ASSIGN_OR_RETURN(
        const Tensor values,
        function(AsBatch(
            CutOut(picture, down.starts[row], across.starts[column], down.length, across.length))));
    BELFRY_RETURN_IF_ERROR(
        (result.dtype() == kU8
             ? Paste<uint8_t>
             : Paste<float>)(AsDeepAs(picture, SampleOf(values, 0)),
                             PartOf(down, row, field.reach[0], height, blends),
                             PartOf(across, column, field.reach[1], width, blends), result));
    if (Clock::now() - reported < std::chrono::seconds(5)) continue;
    Log(absl::StrCat("  ", tile + 1, " of ", count, " tiles"));
    reported = Clock::now();
  }
  return result;
}

}  // namespace belfry::internal
