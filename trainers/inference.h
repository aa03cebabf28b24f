// Runs inference towers: for samples, validation and prediction.
#ifndef BELFRY_TRAINERS_INFERENCE_H_
#define BELFRY_TRAINERS_INFERENCE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/runtime/session.h"
#include "belfry/trainers/tower.h"

namespace belfry {

// By the names that TowerHandle::Find knows.
using NamedFeeds = std::map<std::string, Tensor>;

// Made by Trainer::BuildInference. Running it never changes what training will compute. It
// computes in float32 also where training has mixed precision.
class Inference {
 public:
  // Towers that meet in collectives can only run all together. `single` then stands in for them on
  // a batch that has too few samples for that.
  Inference(Session& session, InputSpecs inputs, std::vector<TowerHandle> towers,
            std::optional<TowerHandle> single = std::nullopt);

  Session& session() const { return *session_; }
  const std::vector<TowerHandle>& towers() const { return towers_; }

  // Splits `batch` over the towers, or over the first few if it has too few samples, and gives the
  // tensors that TowerHandle::Find knows by `names`, the objectives' losses among them. Tensors are
  // joined along their first axis; scalars are averaged, with each sample counting once, or by
  // the weights that Weighted() gave them.
  //
  // The batch may lack the last inputs, if `names` do not depend on them.
  //
  // Random ops draw the same again for the same `draw`, which fixes a generator's noise.
  //
  // `feeds` stand in for any named tensors. One whose first size is kAny has a row for each sample
  // and is split like the batch, which may then be empty; every tower gets the whole of any other.
  absl::StatusOr<std::vector<Tensor>> Run(const Datapoint& batch,
                                          const std::vector<std::string>& names, int64_t draw = 0,
                                          const NamedFeeds& feeds = {}) const;

  struct WeightedTensor {
    Tensor value;
    double weight = 0;  // Its own, summed over the towers, or else the number of samples.
  };
  // The same, for averaging over several batches.
  absl::StatusOr<std::vector<WeightedTensor>> RunWeighted(const Datapoint& batch,
                                                          const std::vector<std::string>& names,
                                                          int64_t draw = 0,
                                                          const NamedFeeds& feeds = {}) const;

 private:
  Session* session_;
  InputSpecs inputs_;
  std::vector<TowerHandle> towers_;
  std::optional<TowerHandle> single_;
};

}  // namespace belfry

#endif  // BELFRY_TRAINERS_INFERENCE_H_
