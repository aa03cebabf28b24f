// Calling a trained network within a tower: as a judge, a loss, or a backbone to train further.
//
//   BELFRY_ASSIGN_OR_RETURN(const StoredModel judge, StoredModel::Load("train_log/classifier"));
//   Output features = judge.Call("judge", {{"image", fake}}, "features");
#ifndef BELFRY_SERVING_STORED_MODEL_H_
#define BELFRY_SERVING_STORED_MODEL_H_

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/graph/builder.h"
#include "belfry/trainers/tower.h"

namespace belfry {

struct CallOptions {
  // Whether its weights are trainable variables. Gradients reach its inputs either way, and batch
  // norm keeps the statistics that it has.
  bool trainable = false;
};

// Copies share the network.
class StoredModel {
 public:
  using Inputs = std::map<std::string, Output>;

  // Takes an ONNX file, an export, a run's folder, a graph file, or the published weights of one of
  // networks.h's networks, whose input is "pictures". A file may be hf://owner/name[/file]. Of a
  // run it takes an inference tower, with the newest checkpoint's weights or their moving averages.
  // A graph file has its initial values, unless a `checkpoint` is named.
  static absl::StatusOr<StoredModel> Load(const std::filesystem::path& path,
                                          const std::filesystem::path& checkpoint = {});

  // As the file declares them. A run and a graph file name no outputs.
  InputSpecs inputs() const;
  std::vector<std::string> outputs() const;
  const std::map<std::string, std::string>& notes() const;

  // Adds the ops from `inputs` to `output` to the current graph, in the variable scope `scope`. Any
  // of the network's named tensors may be either. The variables start with the stored weights,
  // which so become part of the graph, and further calls in the same scope share them.
  Output Call(std::string_view scope, const Inputs& inputs, const std::string& output,
              const CallOptions& options = {}, Location location = Location::current()) const;
  // The same, for several outputs of one pass.
  std::vector<Output> CallAll(std::string_view scope, const Inputs& inputs,
                              const std::vector<std::string>& outputs,
                              const CallOptions& options = {},
                              Location location = Location::current()) const;

 private:
  friend class PictureNetwork;
  struct Network;
  explicit StoredModel(std::shared_ptr<const Network> network) : network_(std::move(network)) {}

  std::shared_ptr<const Network> network_;
};

}  // namespace belfry

#endif  // BELFRY_SERVING_STORED_MODEL_H_
