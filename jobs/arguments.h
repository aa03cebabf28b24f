// What a command line says of the run to train or to use.
#ifndef BELFRY_JOBS_ARGUMENTS_H_
#define BELFRY_JOBS_ARGUMENTS_H_

#include <string>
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

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_ARGUMENTS_H_
