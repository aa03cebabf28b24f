#include "belfry/networks/published.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/graph/scopes.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/normalization.h"
#include "belfry/networks/networks.h"
#include "belfry/trainers/loop/checkpoint.h"
#include "belfry/trainers/loop/pytorch_weights.h"

namespace belfry::internal {
namespace {

constexpr int64_t kClassesOfFid = 1008;
constexpr int64_t kMaxWidth = 1024;

struct Architecture {
  std::function<Activations(Input)> build;
  int picture_size = 224;
  WeightOptions loading;
};

// 0 unless the array has that axis.
int64_t SizeOf(const StoredArrays& arrays, const std::string& name, int axis) {
  const auto found = arrays.find(name);
  return found != arrays.end() && found->second.ok() && found->second->shape().rank() > axis
             ? found->second->shape()[axis]
             : 0;
}

Architecture AsResNet(const StoredArrays& arrays) {
  ResNetOptions options{std::vector<int>(4), arrays.contains("layer1.0.conv3.weight"),
                        std::min(SizeOf(arrays, "conv1.weight", 0), kMaxWidth)};
  for (size_t stage = 0; stage < options.blocks.size(); ++stage) {
    while (arrays.contains(
        absl::StrCat("layer", stage + 1, ".", options.blocks[stage], ".conv1.weight")))
      ++options.blocks[stage];
  }
  return {[options](Input x) { return ResNet(x, options); }};
}

// torchvision numbers its ReLUs and poolings too. tensorpack has our names.
Architecture AsVgg(const StoredArrays& arrays) {
  VggOptions options{.convolutions = {}, .caffe_scaling = arrays.contains("conv1_1/W")};
  options.width = std::min(options.caffe_scaling ? SizeOf(arrays, "conv1_1/W", 3)
                                                 : SizeOf(arrays, "features.0.weight", 0),
                           kMaxWidth);
  WeightOptions loading;
  for (int module = 0, stage = 1; stage <= 5; ++stage, ++module) {
    int count = 0;
    for (;; ++count, module += 2) {
      const std::string ours = absl::StrCat("conv", stage, "_", count + 1);
      const std::string theirs = absl::StrCat("features.", module, ".");
      if (!arrays.contains(options.caffe_scaling ? ours + "/W" : theirs + "weight")) break;
      loading.renames.emplace_back(theirs, ours + ".");
    }
    if (count == 0) break;
    options.convolutions.push_back(count);
  }
  return {[options](Input x) { return Vgg(x, options); }, 224, loading};
}

absl::StatusOr<Architecture> ArchitectureOf(const StoredArrays& arrays) {
  if (arrays.contains("conv1.weight") && arrays.contains("layer1.0.conv1.weight"))
    return AsResNet(arrays);
  if (arrays.contains("features.0.weight") || arrays.contains("conv1_1/W")) return AsVgg(arrays);
  if (arrays.contains("Mixed_7c.branch1x1.conv.weight")) {
    const InceptionOptions options{.as_in_fid = SizeOf(arrays, "fc.weight", 0) == kClassesOfFid};
    return Architecture{[options](Input x) { return InceptionV3(x, options); }, 299};
  }
  return Invalid(
      "it is neither an export nor the weights of a ResNet, a VGG or an Inception v3. Any other "
      "network comes as an ONNX file");
}

// VGG's dense layers and Inception's second classifier.
bool IsLeftOut(std::string_view name) {
  return std::ranges::any_of(
      std::array{"classifier.", "pre_logits.", "head.", "fc6/", "fc7/", "fc8/", "AuxLogits."},
      [&](const char* start) { return name.starts_with(start); });
}

FrozenGraph Build(const Architecture& architecture, int64_t classes) {
  const LogCapture quiet([](std::string_view) {});
  FrozenGraph network{.notes = {{kPictureSizeNote, absl::StrCat(architecture.picture_size)}}};
  const GraphScope scope(network.graph);
  const ArgScope<BatchNormOptions> norms(
      {.mode = BatchNormMode::kFrozen, .epsilon = 1e-5, .scale = true, .center = true});
  network.inputs = {Placeholder("pictures", kF32, {kAny, kAny, kAny, 3})};
  const Activations activations = architecture.build(network.inputs[0]);
  network.outputs.push_back({"features", activations.features});
  if (classes > 0)
    network.outputs.push_back(
        {"logits", activations.features | FullyConnected("fc", classes, {.bias = true})});
  for (const auto& [name, value] : activations.layers) network.outputs.push_back({name, value});
  return network;
}

}  // namespace

absl::StatusOr<PublishedNetwork> RecognizeNetwork(StoredArrays arrays,
                                                  const std::filesystem::path& path) try {
  StoredArrays kept;
  for (auto& [name, array] : std::exchange(arrays, {})) {
    if (!IsLeftOut(name))
      kept.emplace(WithoutWrappers(absl::StripSuffix(name, ":0")), std::move(array));
  }
  const absl::StatusOr<Architecture> architecture = ArchitectureOf(kept);
  if (!architecture.ok()) return WithContext(architecture.status(), path.string());
  PublishedNetwork published{Build(*architecture, SizeOf(kept, "fc.weight", 0))};
  Session session = NewSession(published.network.graph);
  BELFRY_ASSIGN_OR_RETURN(const WeightReport report,
                          LoadArrays(std::move(kept), path, session, architecture->loading));
  if (!report.missing.empty() || !report.extra.empty()) {
    return Invalid(
        path.string(),
        " is for a variant of the network that Belfry lacks, which can come as an ONNX file. ",
        report.ToString());
  }
  BELFRY_ASSIGN_OR_RETURN(published.values, CopyVariables(session));
  return published;
} catch (const GraphError& error) {
  return Invalid(path.string(), ": ", error.what());
}

}  // namespace belfry::internal
