#include "belfry/examples/transfer/transfer.h"

#include <optional>

#include "absl/strings/match.h"

namespace examples {
namespace {

using namespace belfry;

// Published weights and Belfry's own files scale their pictures themselves.
PictureNetworkOptions ReadBackbone(const Config& section, const std::string& path) {
  using Numbers = std::vector<double>;
  const bool is_onnx = absl::EndsWithIgnoreCase(path, ".onnx");
  return {.output = section.Text("output", ""),
          .mean = section.Numbers("mean", is_onnx ? Numbers{0.485, 0.456, 0.406} : Numbers()),
          .deviation = section.Numbers("std", is_onnx ? Numbers{0.229, 0.224, 0.225} : Numbers()),
          .as_backbone = true};
}

class Transfer final : public ModelDesc, public Recipe {
 public:
  explicit Transfer(const Config& config)
      : path_(config.Section("backbone").Text("path", "hf://timm/resnet18.a1_in1k")),
        options_(ReadBackbone(config.Section("backbone"), path_)),
        side_(config.Integer("image_size", 224, {8, 4096})),
        classes_(config.Integer("classes", 0, {0, 1'000'000})),
        smoothing_(config.Number("label_smoothing", 0, {0, 1})) {}

  // The labels come as distributions, which mixup and cutmix need.
  InputSpecs Inputs() const override {
    return {{"image", kF32, {kAny, side_, side_, 3}}, {"label", kF32, {kAny, classes_}}};
  }

  Output BuildGraph(const TowerInputs& in) const override {
    const Output logits =
        Backbone().Features("backbone", in["image"], {.trainable = true}) | Named("features") |
        FullyConnected("head", classes_, {.init = ConstantInit(0)}) | Named("logits");
    const Output answers = ArgMax(logits);
    Identity(Cast(Equal(answers, ArgMax(in["label"])), kF32), "accuracy");
    return CrossEntropy(logits, in["label"], {.label_smoothing = smoothing_}).mean;
  }

  int64_t NumClasses() const override { return classes_; }
  std::string KeyForClasses() const override { return "classes"; }
  std::vector<std::string> Metrics() const override { return {"accuracy"}; }

 private:
  // Not before a graph is built, since it may have to be fetched.
  const PictureNetwork& Backbone() const {
    if (!backbone_) backbone_ = PictureNetwork::Load(path_, options_);
    if (!backbone_->ok())
      throw GraphError(absl::StrCat("backbone.path: ", backbone_->status().message()));
    return **backbone_;
  }

  std::string path_;
  PictureNetworkOptions options_;
  int64_t side_;
  int64_t classes_;
  double smoothing_;
  mutable std::optional<absl::StatusOr<PictureNetwork>> backbone_;
};

}  // namespace

Model TransferModel() { return Model::Of<Transfer>("transfer"); }

}  // namespace examples
