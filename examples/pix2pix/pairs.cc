#include "belfry/examples/pix2pix/pairs.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace examples {
namespace {

using namespace belfry;
using absl::StrCat;

Datapoint WithGrey(const Datapoint& sample) {
  const Tensor colors = sample[0].Cast(kF32);
  const bool is_rounded = sample[0].dtype() == kU8;
  const float* rgb = colors.values<float>().data();
  Tensor grey(kF32, {colors.shape()[0], colors.shape()[1], 1});
  for (float& level : grey.values<float>()) {
    level = kGreyShares[0] * rgb[0] + kGreyShares[1] * rgb[1] + kGreyShares[2] * rgb[2];
    if (is_rounded) level = std::round(level);
    rgb += 3;
  }
  return {grey.Cast(sample[0].dtype()), sample[0]};
}

// Bayer's ordered dither, to the eight colours of one bit a channel.
Datapoint WithDithered(const Datapoint& sample) {
  constexpr int kOrder[4][4] = {{0, 8, 2, 10}, {12, 4, 14, 6}, {3, 11, 1, 9}, {15, 7, 13, 5}};
  const float black = sample[0].dtype() == kU8 ? 0 : -1;
  const float white = sample[0].dtype() == kU8 ? 255 : 1;
  const int64_t width = sample[0].shape()[1];
  Tensor dots(kF32, sample[0].shape());
  for (int64_t i = 0; i < dots.num_elements(); ++i) {
    const double threshold = (kOrder[i / 3 / width % 4][i / 3 % width % 4] + 0.5) / 16;
    dots.values<float>()[i] = sample[0].At(i) > black + threshold * (white - black) ? white : black;
  }
  return {dots.Cast(sample[0].dtype()), sample[0]};
}

// Of an odd width, both leave out the middle column, unless that is the only one.
Datapoint Halves(const Datapoint& sample) {
  const Shape& shape = sample[0].shape();
  const int64_t width = std::max<int64_t>(shape[1] / 2, 1);
  const int64_t pixel = 3 * SizeOf(sample[0].dtype());
  Datapoint halves;
  for (const int64_t left : {int64_t{0}, shape[1] - width}) {
    Tensor& half = halves.emplace_back(sample[0].dtype(), Shape{shape[0], width, 3});
    for (int64_t y = 0; y < shape[0]; ++y) {
      std::copy_n(&sample[0].bytes()[(y * shape[1] + left) * pixel], width * pixel,
                  &half.bytes()[y * width * pixel]);
    }
  }
  return halves;
}

// The two folders lie in the data's own, or in each of its folders train and test.
absl::StatusOr<DataFlow> OpenFolders(const DataRequest& request, const std::string& input,
                                     const std::string& target) {
  const auto open = [&](const std::filesystem::path& part) {
    const ImageFormat format = {.fit = request.options.format.fit, .keep_depth = true};
    return OpenImagePairs(request.path / part / input, request.path / part / target, format,
                          format);
  };
  const auto holds_pairs = [&](const std::filesystem::path& part) {
    std::error_code ignored;
    return std::filesystem::is_directory(request.path / part / input, ignored);
  };
  const bool is_in_parts = !holds_pairs("") && holds_pairs("train");
  for (const char* test : {"val", "valid", "validation", "dev", "eval", "test", "testing"}) {
    if (is_in_parts && holds_pairs(test))
      return open(request.options.split == DataSplit::kTest ? test : "train");
  }
  BELFRY_ASSIGN_OR_RETURN(const DataFlow all, open(is_in_parts ? "train" : ""));
  return HoldOut(all, request.options.holdout, request.options.split);
}

absl::StatusOr<Datapoint> StretchedAlike(const Datapoint& pair) {
  const Shape& shape = pair[0].shape();
  BELFRY_ASSIGN_OR_RETURN(Tensor target,
                          ResizeImage(pair[1], shape[0], shape[1], ResizeFilter::kBicubic));
  return Datapoint{pair[0], std::move(target)};
}

absl::StatusOr<Dataset> OpenPairs(const DataRequest& request, const Pairing& pairing) {
  if (request.path.empty()) return Invalid("paired pictures are needed; name them with --data");
  if (pairing.kind == Pairing::Kind::kHalves) {
    BELFRY_ASSIGN_OR_RETURN(Dataset pictures, OpenPhotographs(request));
    pictures.samples = pictures.samples.Map(Halves);
    if (pairing.reverse) {
      pictures.samples =
          pictures.samples.Map([](const Datapoint& two) { return Datapoint{two[1], two[0]}; });
    }
    return pictures;
  }
  const int input = pairing.reverse ? 1 : 0;
  BELFRY_ASSIGN_OR_RETURN(DataFlow part,
                          OpenFolders(request, pairing.folders[input], pairing.folders[1 - input]));
  if (request.options.format.fit == ResizeFit::kStretch) part = part.Map(StretchedAlike);
  return Dataset{.samples = part, .description = StrCat(part.size(), " pairs")};
}

}  // namespace

Pairing ReadPairing(const Config& config) {
  const std::string kind = config.Choice("pairs", {"grey", "dithered", "folders", "halves"});
  if (kind == "dithered") return {Pairing::Kind::kDithered};
  if (kind == "grey") return {};
  const bool reverse = config.Flag("reverse", false);
  if (kind == "halves") return {Pairing::Kind::kHalves, {}, reverse};
  std::vector<std::string> folders = config.Texts("folders", {"input", "target"});
  if (folders.size() != 2) config.Refuse("folders", "must name two folders");
  return {Pairing::Kind::kFolders, std::move(folders), reverse};
}

absl::StatusOr<Dataset> PairedSamples(const DataRequest& request, const Pairing& pairing,
                                      const PatchSizes& sizes) {
  if (pairing.kind == Pairing::Kind::kGrey || pairing.kind == Pairing::Kind::kDithered) {
    BELFRY_ASSIGN_OR_RETURN(Dataset photographs, OpenPhotographs(request));
    Dataset patches = CutPatches(std::move(photographs), sizes, request);
    patches.samples =
        patches.samples.Map(pairing.kind == Pairing::Kind::kGrey ? WithGrey : WithDithered);
    return patches;
  }
  BELFRY_ASSIGN_OR_RETURN(Dataset pairs, OpenPairs(request, pairing));
  return CutPatches(std::move(pairs), sizes, request, {0, 1});
}

}  // namespace examples
