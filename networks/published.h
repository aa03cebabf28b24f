// Telling from published weights which of our networks they are for.
#ifndef BELFRY_NETWORKS_PUBLISHED_H_
#define BELFRY_NETWORKS_PUBLISHED_H_

#include <filesystem>
#include <map>
#include <string>

#include "belfry/graph/frozen_graph.h"
#include "belfry/trainers/loop/weight_files.h"

namespace belfry::internal {

// The side of the pictures that a network was trained on.
inline constexpr char kPictureSizeNote[] = "picture_size";

// With the input "pictures", and as outputs its layers, "features" and perhaps "logits". It is
// frozen but for its variables.
struct PublishedNetwork {
  FrozenGraph network;
  std::map<std::string, Tensor> values;  // Of its variables.
};

// Every weight of the file must have its place, so that no other architecture passes for one of
// ours.
absl::StatusOr<PublishedNetwork> RecognizeNetwork(StoredArrays arrays,
                                                  const std::filesystem::path& path);

}  // namespace belfry::internal

#endif  // BELFRY_NETWORKS_PUBLISHED_H_
