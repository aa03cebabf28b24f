#include "belfry/examples/photographs/patches.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace examples {
namespace {

using namespace belfry;
using absl::StrCat;

constexpr Bounds<int64_t> kSides = {32, 4096};
constexpr int64_t kPatchesPerPass = 64;  // Of each photograph.
constexpr int64_t kDefaultCacheBytes = int64_t{1} << 30;
constexpr double kMaxAspect = 4;  // The ends of a longer strip are cut off.

absl::StatusOr<Datapoint> ClampShortSide(Datapoint pictures, int64_t least, int64_t most) {
  const Shape shape = pictures[0].shape();
  const double side = std::min(shape[0], shape[1]);
  const double factor = std::clamp<double>(side, least, most) / side;
  const auto scaled = [&](double length) {
    return std::llround(factor * std::min(length, kMaxAspect * side));
  };
  for (Tensor& picture : pictures) {
    BELFRY_ASSIGN_OR_RETURN(picture, ResizeImage(picture, scaled(shape[0]), scaled(shape[1]),
                                                 ResizeFilter::kBicubic, ResizeFit::kCrop));
  }
  return pictures;
}

}  // namespace

PatchSizes ReadPatchSizes(const Config& config, const PatchSizes& defaults, int64_t multiple) {
  const auto read_square = [&](std::string_view key, int64_t fallback) {
    const int64_t side = config.Integer(key, fallback, kSides);
    if (side % multiple != 0) config.Refuse(key, StrCat("must be a multiple of ", multiple));
    return side;
  };
  return {config.Integer("photograph_size", defaults.photograph, kSides),
          read_square("patch_size", defaults.training), read_square("test_size", defaults.test)};
}

absl::StatusOr<Dataset> OpenPhotographs(const DataRequest& request) {
  std::filesystem::path path = request.path;
  if (path.empty()) {
    BELFRY_ASSIGN_OR_RETURN(path, PhotographsFolder());
  }
  DatasetOptions options = request.options;
  options.format = {.keep_depth = true};
  options.labels = LabelUse::kIgnore;
  return OpenDataset(path, options);
}

Dataset CutPatches(Dataset photographs, const PatchSizes& sizes, const DataRequest& request,
                   const std::vector<int>& pictures) {
  const bool is_test = request.options.split == DataSplit::kTest;
  const int64_t side = is_test ? sizes.test : sizes.training;
  const auto resize = [side, most = std::max(side, sizes.photograph)](const Datapoint& sample) {
    return ClampShortSide(sample, side, most);
  };
  const DataFlow cached = photographs.samples.Map(resize).Cache(
      request.cache_bytes > 0 ? request.cache_bytes : kDefaultCacheBytes);
  photographs.samples =
      is_test ? cached.Augment({augment::CenterCrop(side, side)}, pictures)
              : cached.Repeat(kPatchesPerPass)
                    .Augment({augment::RandomCrop(side, side), augment::RandomFlip()}, pictures);
  photographs.description = StrCat(is_test ? "the middle " : "patches of ", side, "x", side, " of ",
                                   photographs.description);
  return photographs;
}

absl::StatusOr<Dataset> UpscalingSamples(const DataRequest& request, const PatchSizes& sizes,
                                         int64_t scale) {
  BELFRY_ASSIGN_OR_RETURN(Dataset photographs, OpenPhotographs(request));
  Dataset patches = CutPatches(std::move(photographs), sizes, request);
  if (request.options.split == DataSplit::kTrain) {
    patches.samples = patches.samples.Augment({augment::RandomFlipVertical()});
  }
  patches.samples =
      patches.samples.Map([scale](const Datapoint& patch) -> absl::StatusOr<Datapoint> {
        const int64_t side = patch[0].shape()[0] / scale;
        BELFRY_ASSIGN_OR_RETURN(Tensor small,
                                ResizeImage(patch[0], side, side, ResizeFilter::kBicubic));
        return Datapoint{std::move(small), patch[0]};
      });
  return patches;
}

}  // namespace examples
