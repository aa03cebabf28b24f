// Finding a variable's value in what PyTorch saved, under its names and in its layouts.
#ifndef BELFRY_TRAINERS_LOOP_PYTORCH_WEIGHTS_H_
#define BELFRY_TRAINERS_LOOP_PYTORCH_WEIGHTS_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/graph/graph.h"
#include "belfry/trainers/loop/weight_files.h"
#include "belfry/trainers/loop/weight_layouts.h"

namespace belfry::internal {

// Without the parts that DataParallel and torch.compile add to the names of what they wrap.
std::string WithoutWrappers(std::string_view name);

class PyTorchWeights {
 public:
  using Array = absl::StatusOr<Tensor>;

  // The variables' names begin with `prefix`, which the arrays' names lack. Both of the others must
  // outlive this.
  PyTorchWeights(const Graph& graph, std::string prefix, StoredArrays& arrays);

  // Takes the variable's arrays out of the file's, and gives their value in its layout if their
  // shape allows. Nothing if there are none, and an error if they have no such value.
  std::optional<Array> Take(const Variable& variable);

 private:
  std::optional<Array> Extract(const std::string& name);
  std::optional<Array> TakeWeight(const Variable& variable, const std::string& module);
  Array Arranged(const Variable& variable, const Tensor& stored, bool is_weight);
  const WeightLayout& LayoutOf(const Variable& variable);

  const Graph& graph_;
  std::string prefix_;
  StoredArrays& arrays_;
  // The arrays' names, by those without wrappers.
  std::multimap<std::string, std::string> wrapped_;
  std::map<std::string, Tensor> parts_;  // Of weights' norms, by the variable that each is for.
  std::vector<WeightLayout> layouts_;    // Empty until one is needed.
};

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_PYTORCH_WEIGHTS_H_
