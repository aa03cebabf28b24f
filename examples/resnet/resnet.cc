#include "belfry/examples/resnet/resnet.h"

#include "belfry/examples/resnet/classifier.h"

namespace examples {
namespace {

using namespace belfry;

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
  return ResNet(images, {.width = width}).features | Named("features") |
         FullyConnected("fc", classes, {.init = NormalInit(0.01)});
}

Model ResnetModel() { return Model::Of<Resnet>("resnet"); }

}  // namespace examples
