#include "belfry/examples/pix2pix/pairs.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace examples {
namespace {

using namespace belfry;
using absl::StrCat;

Datapoint WithGrey(const Datapoint& sample) {
  const Shape& shape = sample[0].shape();
  const uint8_t* rgb = sample[0].values<uint8_t>().data();
  Tensor grey(kU8, {shape[0], shape[1], 1});
  for (uint8_t& level : grey.values<uint8_t>()) {
    level =
        std::lround(kGreyShares[0] * rgb[0] + kGreyShares[1] * rgb[1] + kGreyShares[2] * rgb[2]);
    rgb += 3;
  }
  return {grey, sample[0]};
}

// Of an odd width, both leave out the middle column, unless that is the only one.
Datapoint Halves(const Datapoint& sample) {
  const Shape& shape = sample[0].shape();
  const int64_t width = std::max<int64_t>(shape[1] / 2, 1);
  Datapoint halves;
  for (const int64_t left : {int64_t{0}, shape[1] - width}) {
    Tensor& half = halves.emplace_back(kU8, Shape{shape[0], width, 3});
    for (int64_t y = 0; y < shape[0]; ++y) {
      std::copy_n(&sample[0].bytes()[(y * shape[1] + left) * 3], width * 3,
                  &half.bytes()[y * width * 3]);
    }
  }
  return halves;
}

absl::StatusOr<Dataset> OpenPairs(const DataRequest& request, const Pairing& pairing) {
  if (request.path.empty()) return Invalid("paired pictures are needed; name them with --data");
  if (pairing.kind == Pairing::Kind::kHalves) {
    BELFRY_ASSIGN_OR_RETURN(Dataset pictures, OpenPhotographs(request));
    pictures.samples = pictures.samples.Map(Halves);
    return pictures;
  }
  BELFRY_ASSIGN_OR_RETURN(const DataFlow all, OpenImagePairs(request.path / pairing.folders[0],
                                                             request.path / pairing.folders[1]));
  BELFRY_ASSIGN_OR_RETURN(const DataFlow part,
                          HoldOut(all, request.options.holdout, request.options.split));
  return Dataset{.samples = part, .description = StrCat(part.size(), " pairs")};
}

}  // namespace

Pairing ReadPairing(const Config& config) {
  const std::string kind = config.Choice("pairs", {"grey", "folders", "halves"});
  if (kind == "grey") return {};
  const bool reverse = config.Flag("reverse", false);
  if (kind == "halves") return {Pairing::Kind::kHalves, {}, reverse};
  std::vector<std::string> folders = config.Texts("folders", {"input", "target"});
  if (folders.size() != 2) config.Refuse("folders", "must name two folders");
  return {Pairing::Kind::kFolders, std::move(folders), reverse};
}

absl::StatusOr<Dataset> PairedSamples(const DataRequest& request, const Pairing& pairing,
                                      const PatchSizes& sizes) {
  if (pairing.kind == Pairing::Kind::kGrey) {
    BELFRY_ASSIGN_OR_RETURN(Dataset photographs, OpenPhotographs(request));
    Dataset patches = CutPatches(std::move(photographs), sizes, request);
    patches.samples = patches.samples.Map(WithGrey);
    return patches;
  }
  BELFRY_ASSIGN_OR_RETURN(Dataset pairs, OpenPairs(request, pairing));
  if (pairing.reverse) {
    pairs.samples =
        pairs.samples.Map([](const Datapoint& two) { return Datapoint{two[1], two[0]}; });
  }
  return CutPatches(std::move(pairs), sizes, request, {0, 1});
}

}  // namespace examples
