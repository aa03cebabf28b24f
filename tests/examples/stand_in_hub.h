// Narrow networks with random weights, in a cache of the hub where the examples look for theirs.
#ifndef BELFRY_TESTS_EXAMPLES_STAND_IN_HUB_H_
#define BELFRY_TESTS_EXAMPLES_STAND_IN_HUB_H_

#include <cstdlib>
#include <filesystem>
#include <set>

#include "absl/strings/str_replace.h"
#include "belfry/belfry.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry {

// Under PyTorch's names and in its layouts. `rename` gives the module of each of our layers.
inline void PlantWeights(const std::filesystem::path& cache, const std::string& model,
                         const std::function<void(Output)>& build,
                         const std::function<std::string(std::string)>& rename = std::identity()) {
  const LogCapture quiet([](std::string_view) {});
  const Graph graph;
  const GraphScope scope(graph);
  const TowerContext tower({.training = false});
  build(Placeholder("x", kF32, {1, 32, 32, 3}));
  Session session = NewSession(graph);
  TensorFile file;
  for (const Variable& variable : graph.variables()) {
    const std::string name =
        absl::StrReplaceAll(rename(variable.name()), {{"/W", ".weight"},
                                                      {"/gamma", ".weight"},
                                                      {"/beta", ".bias"},
                                                      {"/mean/EMA", ".running_mean"},
                                                      {"/variance/EMA", ".running_var"},
                                                      {"/", "."}});
    const Output value =
        variable.shape().rank() == 4 ? Transpose(variable, {3, 2, 0, 1}) : variable.Read();
    file.tensors[name.ends_with(".b") ? name + "ias" : name] = Must(session.Run({{value}}))[0];
  }
  const std::filesystem::path folder = cache / ("models--timm--" + model) / "snapshots/main";
  std::filesystem::create_directories(folder);
  EXPECT_OK(WriteSafetensors(folder / "model.safetensors", file));
}

// This process and its children then use that cache, and no network.
inline void UseStandInHub(const std::filesystem::path& cache) {
  setenv("HF_HUB_CACHE", cache.c_str(), 1);
  setenv("HF_HUB_OFFLINE", "1", 1);
  PlantWeights(cache, "resnet18.a1_in1k", [](const Output& x) { ResNet(x, {.width = 4}); });
  for (const auto& [model, deep] : {std::pair{"vgg16.tv_in1k", 3}, {"vgg19.tv_in1k", 4}}) {
    const VggOptions options{{2, 2, deep, deep, deep}, 2};
    PlantWeights(
        cache, model, [&](const Output& x) { Vgg(x, options); },
        [&](const std::string& name) {
          int module = 2 * (name[6] - '1');  // As in conv3_2/W.
          for (int stage = 0; stage < name[4] - '1'; ++stage)
            module += 2 * options.convolutions[stage] + 1;
          return absl::StrCat("features.", module, name.substr(7));
        });
  }
}

}  // namespace belfry

#endif  // BELFRY_TESTS_EXAMPLES_STAND_IN_HUB_H_
