// Runs models with ONNX's real checker and ONNX Runtime.
#ifndef BELFRY_TESTS_SERVING_ONNX_RUNTIME_H_
#define BELFRY_TESTS_SERVING_ONNX_RUNTIME_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "belfry/formats/npz.h"
#include "belfry/tests/interop/python.h"

namespace belfry {

using NamedArrays = std::map<std::string, Tensor>;

// Gives the outputs of each model for its inputs.
inline std::map<std::filesystem::path, NamedArrays> RunOnnx(
    const std::map<std::filesystem::path, NamedArrays>& inputs) {
  std::vector<std::string> arguments = {"tests/serving/run_onnx.py"};
  for (const auto& [model, arrays] : inputs) {
    EXPECT_OK(WriteNpz(std::filesystem::path(model).replace_extension(".in.npz"), arrays));
    arguments.push_back(model);
  }
  Must(RunPython(arguments));
  std::map<std::filesystem::path, NamedArrays> outputs;
  for (const auto& [model, arrays] : inputs) {
    outputs[model] = Must(ReadNpz(std::filesystem::path(model).replace_extension(".out.npz")));
  }
  return outputs;
}

}  // namespace belfry

#endif  // BELFRY_TESTS_SERVING_ONNX_RUNTIME_H_
