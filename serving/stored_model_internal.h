// What stands behind a StoredModel.
#ifndef BELFRY_SERVING_STORED_MODEL_INTERNAL_H_
#define BELFRY_SERVING_STORED_MODEL_INTERNAL_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "belfry/graph/initial_value.h"
#include "belfry/onnx/onnx_model.h"
#include "belfry/serving/stored_model.h"

namespace belfry {

namespace internal {

struct StoredWeight {
  std::string name;
  InitialValue initial;
  bool is_trainable = false;
};

struct StoredNetwork {
  std::string file;
  std::map<std::string, std::string> notes;
  std::optional<OnnxModel> onnx;
  bool frees_batch = false;  // As in OnnxRequest.

  // Of any other.
  Graph graph;
  TowerHandle tower;                    // Finds tensors by name.
  std::vector<NamedOutput> outputs;     // Unless it is a run, their nodes have other names.
  std::map<int, StoredWeight> weights;  // By the node that gives one.
};

}  // namespace internal

struct StoredModel::Network : internal::StoredNetwork {};

}  // namespace belfry

#endif  // BELFRY_SERVING_STORED_MODEL_INTERNAL_H_
