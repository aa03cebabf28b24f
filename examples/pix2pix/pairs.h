// The ways in which pairs of pictures are kept.
#ifndef BELFRY_EXAMPLES_PIX2PIX_PAIRS_H_
#define BELFRY_EXAMPLES_PIX2PIX_PAIRS_H_

#include <string>
#include <vector>

#include "belfry/belfry.h"
#include "belfry/examples/photographs/patches.h"

namespace examples {

struct Pairing {
  enum class Kind {
    kGrey,      // Each picture is a target, and its grey version the input.
    kDithered,  // The same with its version in eight colours.
    kFolders,   // In two folders, under the same names.
    kHalves,    // The left and right half of each picture.
  };

  Kind kind = Kind::kGrey;
  std::vector<std::string> folders;
  bool reverse = false;
};

// The keys pairs, folders and reverse.
Pairing ReadPairing(const belfry::Config& config);

// The shares of red, green and blue in grey.
inline constexpr float kGreyShares[] = {0.299, 0.587, 0.114};

// Patches {input, target}. Both are RGB, but for kGrey the input has one channel.
absl::StatusOr<belfry::Dataset> PairedSamples(const belfry::DataRequest& request,
                                              const Pairing& pairing, const PatchSizes& sizes);

}  // namespace examples

#endif  // BELFRY_EXAMPLES_PIX2PIX_PAIRS_H_
