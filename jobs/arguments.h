// What a command line says of the run to train or to use.
#ifndef BELFRY_JOBS_ARGUMENTS_H_
#define BELFRY_JOBS_ARGUMENTS_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/config/config_tree.h"

namespace belfry::internal {

struct TrainArguments {
  std::string config;  // May be empty if there is a graph.
  std::string graph;
  std::string logdir;
  bool resume = false;
  bool profile = false;
  std::vector<Override> overrides;
};

// Chooses a trained model.
struct RunArguments {
  std::string folder;
  std::string checkpoint;  // The folder's newest by default.
  std::vector<Override> overrides;
};

inline bool HasOverride(const std::vector<Override>& overrides, std::string_view key) {
  return std::ranges::count(overrides, key, &Override::path) > 0;
}

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_ARGUMENTS_H_
