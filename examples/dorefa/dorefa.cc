#include "belfry/examples/dorefa/dorefa.h"

#include <algorithm>
#include <string>
#include <vector>

#include "belfry/examples/resnet/classifier.h"

namespace examples {
namespace {

using namespace belfry;

class Dorefa final : public Classifier {
 public:
  explicit Dorefa(const Config& config)
      : Classifier(config), is_small_(config.Choice("network", {"small", "alexnet"}) == "small") {
    const std::vector<int64_t> bits = config.Integers("bits", {1, 2, 4}, {1, 32});
    if (bits.size() != 3 || std::ranges::any_of(bits, [](int64_t n) { return n > 16 && n < 32; })) {
      config.Refuse("bits",
                    "must be three widths, such as 1,2,4, for weights, activations and gradients: "
                    "each from 1 to 16, or 32 for float");
      return;
    }
    weights_ = QuantizeWeights(bits[0], "^(conv|fc)[0-9]/W$");  // Not "first" and "last".
    activations_ = QuantizeActivations(bits[1]);
    gradients_ = QuantizeGradients(bits[2]);
  }

 private:
  Output Logits(const Output& images) const override {
    const RemapVariables quantized(weights_);
    const ArgScope<ConvOptions> convs({.bias = false});
    const ArgScope<DenseOptions> dense({.bias = false});
    return (is_small_ ? SmallNet(images) : AlexNet(images)) | Named("features") |
           FullyConnected("last", NumClasses(), {.bias = true, .init = NormalInit(0.01)});
  }

  Output SmallNet(const Output& images) const {
    Output x = images | Conv2D("first", 32) | MaxPool(2) | BatchNorm("bn0") | Relu;
    x = x | activations_ | Conv2D("conv1", 64) | gradients_ | MaxPool(2) | BatchNorm("bn1") | Relu;
    x = x | activations_ | Conv2D("conv2", 64) | gradients_ | BatchNorm("bn2") | Relu;
    return x | activations_ | FullyConnected("fc3", 128) | gradients_ | BatchNorm("bn3") | Relu;
  }

  Output AlexNet(const Output& images) const {
    const ArgScope<BatchNormOptions> norms({.epsilon = 1e-4});
    const Layer pool = MaxPool(3, {.stride = 2, .padding = kSame});
    Output x = images |
               Conv2D("first", 96, {.kernel = 12, .stride = 4, .padding = kValid, .bias = true}) |
               PReLU("prelu0");
    // Each layer multiplies quantized activations by quantized weights.
    const auto add = [&](const std::string& n, const Layer& product, const Layer& pooling = {}) {
      x = x | activations_ | product | gradients_ | BatchNorm("bn" + n);
      x = (pooling ? pooling(x) : x) | PReLU("prelu" + n);
    };
    add("1", Conv2D("conv1", 256, {.kernel = 5, .groups = 2}), pool);
    add("2", Conv2D("conv2", 384), pool);
    add("3", Conv2D("conv3", 384, {.groups = 2}));
    add("4", Conv2D("conv4", 256, {.groups = 2}), MaxPool(3, {.stride = 2}));
    add("5", FullyConnected("fc5", 4096));
    add("6", FullyConnected("fc6", 4096));
    return x;
  }

  bool is_small_;
  RemapVariables::Getter weights_;
  Layer activations_;
  Layer gradients_;
};

}  // namespace

Model DorefaModel() { return Model::Of<Dorefa>("dorefa"); }

}  // namespace examples
