// Patches of photographs, for the examples that turn one picture into another.
#ifndef BELFRY_EXAMPLES_PHOTOGRAPHS_PATCHES_H_
#define BELFRY_EXAMPLES_PHOTOGRAPHS_PATCHES_H_

#include <cstdint>
#include <vector>

#include "belfry/belfry.h"

namespace examples {

// In pixels.
struct PatchSizes {
  int64_t photograph = 384;  // A larger photograph is scaled down to this short side.
  int64_t training = 96;
  int64_t test = 384;
};

// The keys photograph_size, patch_size and test_size. The last two must divide by `multiple`.
PatchSizes ReadPatchSizes(const belfry::Config& config, const PatchSizes& defaults,
                          int64_t multiple);

// The request's pictures, whole and in colour; without a path, those of PhotographsFolder().
absl::StatusOr<belfry::Dataset> OpenPhotographs(const belfry::DataRequest& request);

// For training, random squares, mirrored at random; for testing, the middle of each photograph. A
// photograph that is smaller than its square is enlarged. A sample's `pictures` are brought to
// the size of the first, and cut alike.
belfry::Dataset CutPatches(belfry::Dataset photographs, const PatchSizes& sizes,
                           const belfry::DataRequest& request,
                           const std::vector<int>& pictures = {0});

// {small, patch}, where the first is the second scaled down bicubically by `scale`.
absl::StatusOr<belfry::Dataset> UpscalingSamples(const belfry::DataRequest& request,
                                                 const PatchSizes& sizes, int64_t scale);

}  // namespace examples

#endif  // BELFRY_EXAMPLES_PHOTOGRAPHS_PATCHES_H_
