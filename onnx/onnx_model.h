// An ONNX model, and its translation into ordinary ops. docs/onnx.md says what it takes.
#ifndef BELFRY_ONNX_ONNX_MODEL_H_
#define BELFRY_ONNX_ONNX_MODEL_H_

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/graph/frozen_graph.h"
#include "belfry/onnx/value.h"

namespace belfry::internal {

struct OnnxPort {
  std::string name;
  absl::StatusOr<DType> dtype;
  std::optional<Shape> shape;
};

struct OnnxRequest {
  // By name. Any tensor of the graph may be given, or wanted.
  std::map<std::string, Output> inputs;
  std::vector<std::string> outputs;
  // The values of inputs, for operators that must know theirs. The graph then serves only for
  // those.
  std::map<std::string, Tensor> known;
  importing::WeightMaker weight;  // Constants by default.
  // Takes a model that was traced on one sample for one of any batch. The caller must check that.
  bool frees_batch = false;
};

// Copies share the model.
class OnnxModel {
 public:
  // `path` may be an address on the hub. Errors name it.
  static absl::StatusOr<OnnxModel> Load(const std::filesystem::path& path);

  std::vector<OnnxPort> inputs() const;  // Those that have no initializer.
  std::vector<OnnxPort> outputs() const;
  std::map<std::string, std::string> notes() const;
  // Who wrote it, and its ports, operators and weights, for `inspect`.
  std::string Describe() const;
  // What goes into the dense layer that makes `output`; or empty.
  std::string BeforeDenseLayer(const std::string& output) const;

  // Adds the ops that the outputs need to the current graph. The error, Unimplemented, lists every
  // operator that is refused, with its node and the reason.
  absl::StatusOr<std::vector<Output>> Import(const OnnxRequest& request) const;
  // All of it, for inputs of the types that it declares.
  absl::StatusOr<FrozenGraph> Freeze(const DeviceName& device = Cpu(0)) const;

  struct Content;

 private:
  explicit OnnxModel(std::shared_ptr<const Content> content) : content_(std::move(content)) {}

  std::shared_ptr<const Content> content_;
};

}  // namespace belfry::internal

#endif  // BELFRY_ONNX_ONNX_MODEL_H_
