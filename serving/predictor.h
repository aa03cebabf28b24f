// Runs an exported model.
#ifndef BELFRY_SERVING_PREDICTOR_H_
#define BELFRY_SERVING_PREDICTOR_H_

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "belfry/base/tensor.h"
#include "belfry/runtime/session.h"
#include "belfry/trainers/tower.h"

namespace belfry {

struct PredictorOptions {
  DeviceName device;
  // Of a call on a CPU. With 0, one that is alone takes all cores, and one among others takes one.
  int threads = 0;
  Precision precision = Precision::kFloat32;
};

// Thread-safe: on a CPU, calls run side by side and share the weights. Copies share the model.
class Predictor {
 public:
  // Takes an export or an ONNX file, which may be hf://owner/name/file. A model with a user's own
  // op needs that op registered.
  static absl::StatusOr<Predictor> Load(const std::filesystem::path& path,
                                        const PredictorOptions& options = {});

  // A size of kAny may differ from call to call. The first call with some sizes plans for them.
  const InputSpecs& inputs() const;
  const InputSpecs& outputs() const;

  // Those of ExportOptions, such as "class_names" and "preprocessing". docs/export.md lists ours.
  const std::map<std::string, std::string>& notes() const;

  // Takes a tensor for each input, and gives one for each output.
  absl::StatusOr<std::vector<Tensor>> Run(const Datapoint& inputs) const;

 private:
  struct Model;
  explicit Predictor(std::shared_ptr<Model> model) : model_(std::move(model)) {}

  std::shared_ptr<Model> model_;
};

}  // namespace belfry

#endif  // BELFRY_SERVING_PREDICTOR_H_
