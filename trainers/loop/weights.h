// Fine-tuning: loading a model's weights by name from a file that any framework wrote.
#ifndef BELFRY_TRAINERS_LOOP_WEIGHTS_H_
#define BELFRY_TRAINERS_LOOP_WEIGHTS_H_

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/runtime/session.h"

namespace belfry {

struct WeightOptions {
  // Loads only the variables in this scope, from arrays that are named without it.
  std::string scope;
  // A regular expression. Variables that it matches keep their values; it must match one.
  std::string exclude;
  // {the start of an array's name, what replaces it}. The first that fits counts.
  std::vector<std::pair<std::string, std::string>> renames;
};

struct WeightReport {
  std::vector<std::string> loaded;
  std::vector<std::string> excluded;
  std::vector<std::string> missing;  // Variables that the file lacks.
  std::vector<std::string> extra;    // Arrays that no variable took.

  bool from_pytorch = false;   // Whether any array had PyTorch's name and layout.
  bool from_averages = false;  // Whether the file's moving averages stood in for any weights.

  std::string ToString() const;
};

// `path` is a safetensors, npz or torch.save file, the index of a model in shards, a folder with
// one model, or hf://owner/name[/file]; tensorpack's ":0" is dropped from names. Optimizer state
// and the step stay as they are. Of a weight that has a moving average in the file, that is loaded,
// as inference used it, and the model's own average starts there too. A variable that has no array
// of its own name takes what PyTorch would have saved, in the layout that the graph's use of it
// calls for.
//
// An array of another shape is an error that names both shapes, and so is a file of which nothing
// fits. No variable changes then.
absl::StatusOr<WeightReport> LoadWeights(const std::filesystem::path& path, Session& session,
                                         const WeightOptions& options = {});

}  // namespace belfry

#endif  // BELFRY_TRAINERS_LOOP_WEIGHTS_H_
