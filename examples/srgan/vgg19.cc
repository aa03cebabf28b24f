#include "belfry/examples/srgan/vgg19.h"

#include <algorithm>
#include <utility>

namespace examples {
namespace {

namespace fs = std::filesystem;
using namespace belfry;
using absl::StrCat;

struct VggLayer {
  std::string name;
  std::string torch_name;
  int64_t channels;
  bool follows_pooling;
};

std::vector<VggLayer> AllLayers() {
  std::vector<VggLayer> layers;
  int module = 0;  // torchvision counts ReLUs and pooling too.
  for (int stage = 1; stage <= 5; ++stage, ++module) {
    for (int i = 1; i <= (stage <= 2 ? 2 : 4); ++i, module += 2) {
      layers.push_back({StrCat("conv", stage, "_", i), StrCat("features.", module),
                        std::min(32 << stage, 512), stage > 1 && i == 1});
    }
  }
  return layers;
}

// The network sees (picture - mean) / deviation, with the picture in [0, 1].
Tensor ImageNetMean() { return Tensor::Of<float>({3}, {0.485, 0.456, 0.406}); }
Tensor ImageNetDeviation() { return Tensor::Of<float>({3}, {0.229, 0.224, 0.225}); }
Tensor CaffeMean() { return Tensor::Of<float>({3}, {123.68 / 255, 116.779 / 255, 103.939 / 255}); }
Tensor CaffeDeviation() { return Tensor::Full(kF32, {3}, 1.0 / 255); }

Output State(std::string_view name, const Tensor& initial) {
  return GetWeight(name, initial.shape(),
                   {.initializer = ValuesInit(initial), .role = VariableRole::kModelState});
}

class Loader final : public Callback {
 public:
  explicit Loader(fs::path path) : path_(std::move(path)) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    Session& session = loop.trainer().session();
    BELFRY_ASSIGN_OR_RETURN(const Variable flag, session.graph().FindVariable("vgg19/is_loaded"));
    BELFRY_ASSIGN_OR_RETURN(const Tensor is_loaded, session.Get(flag));
    if (is_loaded.At(0) != 0) return absl::OkStatus();
    if (!path_.empty()) return LoadVgg19(path_, session);
    Log("Warning: training without VGG19's weights: the feature loss uses random filters. Name a "
        "safetensors or npz file with --set vgg19.path=FILE.");
    return absl::OkStatus();
  }

 private:
  fs::path path_;
};

}  // namespace

std::vector<std::string> Vgg19Layers() {
  std::vector<std::string> names;
  for (const VggLayer& layer : AllLayers()) names.push_back(layer.name);
  std::ranges::reverse(names);
  return names;
}

Output Vgg19Features(const Output& pictures, const std::string& layer) {
  const VariableScope scope("vgg19", Reuse::kOnReentry);
  const FreezeVariables frozen;
  State("is_loaded", Tensor::Scalar(0));
  Output x = pictures * 0.5 + 0.5 - State("mean", ImageNetMean());
  x = x / State("deviation", ImageNetDeviation());
  for (const VggLayer& next : AllLayers()) {
    if (next.follows_pooling) x = x | MaxPool(2);
    x = x | Conv2D(next.name, next.channels) | Relu;
    if (next.name == layer) break;
  }
  return x;
}

Output Vgg19Loss(const Output& pictures, const Output& originals, const std::string& layer) {
  const Output wanted = Vgg19Features(originals, layer);
  const Output error = Mean(Square(Vgg19Features(pictures, layer) - wanted), {1, 2, 3});
  return Mean(error / (Mean(Square(wanted), {1, 2, 3}) + 1e-6));
}

absl::Status LoadVgg19(const fs::path& path, Session& session) {
  WeightOptions options = {.scope = "vgg19", .exclude = "/(mean|deviation|is_loaded)$"};
  for (const VggLayer& layer : AllLayers()) {
    options.renames.emplace_back(layer.torch_name + ".", layer.name + ".");
  }
  const absl::StatusOr<WeightReport> report = LoadWeights(path, session, options);
  BELFRY_RETURN_IF_ERROR(WithContext(report.status(), "cannot load VGG19"));
  if (!report->missing.empty()) {
    return Invalid("cannot load VGG19: ", path.string(), " has nothing for ", report->missing[0]);
  }
  const bool is_torch = report->from_pytorch;
  for (const auto& [name, value] :
       {std::pair{"vgg19/mean", is_torch ? ImageNetMean() : CaffeMean()},
        std::pair{"vgg19/deviation", is_torch ? ImageNetDeviation() : CaffeDeviation()},
        std::pair{"vgg19/is_loaded", Tensor::Scalar(1)}}) {
    BELFRY_ASSIGN_OR_RETURN(const Variable variable, session.graph().FindVariable(name));
    BELFRY_RETURN_IF_ERROR(session.Set(variable, value));
  }
  Log(StrCat("Loaded VGG19's weights from ", path.string(), "."));
  return absl::OkStatus();
}

CallbackPtr Vgg19Loader(fs::path path) { return std::make_shared<Loader>(std::move(path)); }

}  // namespace examples
