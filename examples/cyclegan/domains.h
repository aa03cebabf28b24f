// The two sets of pictures that CycleGAN translates between.
#ifndef BELFRY_EXAMPLES_CYCLEGAN_DOMAINS_H_
#define BELFRY_EXAMPLES_CYCLEGAN_DOMAINS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "belfry/belfry.h"

namespace examples {

// Each has two entries, but `folders` may be empty.
struct Domains {
  std::vector<std::string> folders;
  std::vector<int64_t> labels;  // Of data that has no folders.
};

// The keys folders and labels.
Domains ReadDomains(const belfry::Config& config);

// Each sample has a picture of each domain, and in training they meet other partners each epoch.
absl::StatusOr<belfry::Dataset> UnpairedSamples(const belfry::DataRequest& request,
                                                const Domains& domains,
                                                const belfry::ImageFormat& format);

}  // namespace examples

#endif  // BELFRY_EXAMPLES_CYCLEGAN_DOMAINS_H_
