#include "belfry/examples/resnet/resnet.h"

#include <string>

#include "belfry/examples/resnet/classifier.h"

namespace examples {
namespace {

using namespace belfry;

// By the mean and deviation of ImageNet's colours, which published weights expect.
Output Standardize(const Output& images) {
  if (images.shape()[3] != 3) return images;
  const Output mean = Constant(Tensor::Of<float>({3}, {0.485, 0.456, 0.406}));
  const Output deviation = Constant(Tensor::Of<float>({3}, {0.229, 0.224, 0.225}));
  return ((images + 1) / 2 - mean) / deviation;
}

Output Block(const std::string& name, Output x, int64_t channels, int64_t stride) {
  const VariableScope scope(name);
  const Output change = x | Conv2D("conv1", channels, {.stride = stride}) | BatchNorm("bn1") |
                        Relu | Conv2D("conv2", channels) |
                        BatchNorm("bn2", {.gamma_init = ConstantInit(0)});
  if (stride > 1) {
    x = x | Conv2D("downsample/0", channels, {.kernel = 1, .stride = stride, .padding = kValid}) |
        BatchNorm("downsample/1");
  }
  return Relu(x + change);
}

class Resnet final : public Classifier {
 public:
  explicit Resnet(const Config& config)
      : Classifier(config), width_(config.Integer("width", 64, {1, 1024})) {}

 private:
  Output Logits(const Output& images) const override {
    return Resnet18(images, NumClasses(), width_);
  }

  int64_t width_;
};

}  // namespace

Output Resnet18(const Output& images, int64_t classes, int64_t width) {
  // With a stride, kSame would pad the bottom and right more than the top and left.
  const ArgScope<ConvOptions> convs({.padding = Padding::Around(1), .bias = false});
  Output x = images | Standardize |
             Conv2D("conv1", width, {.kernel = 7, .stride = 2, .padding = Padding::Around(3)}) |
             BatchNorm("bn1") | Relu | MaxPool(3, {.stride = 2, .padding = Padding::Around(1)});
  for (int stage = 0; stage < 4; ++stage) {
    const VariableScope scope("layer" + std::to_string(stage + 1));
    x = Block("0", x, width << stage, stage == 0 ? 1 : 2);
    x = Block("1", x, width << stage, 1);
  }
  return x | GlobalAvgPool | Named("features") |
         FullyConnected("fc", classes, {.init = NormalInit(0.01)});
}

Model ResnetModel() { return Model::Of<Resnet>("resnet"); }

}  // namespace examples
