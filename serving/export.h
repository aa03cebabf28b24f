// Writing a trained model for use without its C++: by a Predictor, or by any runtime of ONNX.
#ifndef BELFRY_SERVING_EXPORT_H_
#define BELFRY_SERVING_EXPORT_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "belfry/trainers/inference.h"

namespace belfry {

// Tensors are named as for TowerHandle::Find.
struct ExportOptions {
  std::vector<std::string> outputs;
  // Tensors to take as inputs in place of computing them, such as a generator's noise. The model's
  // own inputs are there as far as the outputs need them.
  std::vector<std::string> inputs;
  // UTF-8 text by name, for whoever uses the file. In ONNX it is the model's metadata_props.
  std::map<std::string, std::string> notes;
  // Given batches of the model's inputs, products go to int8, with the ranges that these show. Some
  // stay in float if the outputs would move by more than `int8_tolerance` of their deviation.
  std::vector<Datapoint> int8_samples;
  double int8_tolerance = 0.05;
};

// Writes the first inference tower with the session's present weights, pruned and with batch norm
// folded and quantized weights packed: or in floats as ONNX, if the name ends in .onnx. Gives the
// exported inputs, in their order. An op that ONNX lacks is an Unimplemented error with its name.
// The file is replaced whole or not at all.
absl::StatusOr<InputSpecs> ExportModel(const Inference& inference,
                                       const std::filesystem::path& path,
                                       const ExportOptions& options);

}  // namespace belfry

#endif  // BELFRY_SERVING_EXPORT_H_
