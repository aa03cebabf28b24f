// ResNet.
#include "absl/strings/str_cat.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/normalization.h"
#include "belfry/networks/networks.h"
#include "belfry/networks/parts.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/math_ops.h"

namespace belfry {
namespace {

// With a stride, kSame would pad the bottom and right more than the top and left.
Layer Conv(std::string name, int64_t channels, int64_t kernel, int64_t stride = 1) {
  return internal::ExactConv(std::move(name), channels, kernel, stride,
                             Padding::Around(kernel / 2));
}

Output Block(Output x, int64_t channels, int64_t stride, bool bottleneck) {
  const BatchNormOptions last = {.gamma_init = ConstantInit(0)};
  const Output change = bottleneck
                            ? x | Conv("conv1", channels, 1) | BatchNorm("bn1") | Relu |
                                  Conv("conv2", channels, 3, stride) | BatchNorm("bn2") | Relu |
                                  Conv("conv3", 4 * channels, 1) | BatchNorm("bn3", last)
                            : x | Conv("conv1", channels, 3, stride) | BatchNorm("bn1") | Relu |
                                  Conv("conv2", channels, 3) | BatchNorm("bn2", last);
  if (stride > 1 || x.shape()[3] != change.shape()[3])
    x = x | Conv("downsample/0", change.shape()[3], 1, stride) | BatchNorm("downsample/1");
  return Relu(x + change);
}

}  // namespace

Output StandardizeAsImageNet(Input pictures) {
  const CallSite site(pictures);
  if (pictures.rank() == 0 || pictures.shape()[-1] != 3) return pictures;
  const Output mean =
      Constant(Tensor::Of<float>({3}, {0.485, 0.456, 0.406}).Cast(pictures.dtype()));
  const Output deviation =
      Constant(Tensor::Of<float>({3}, {0.229, 0.224, 0.225}).Cast(pictures.dtype()));
  return ((pictures + 1) / 2 - mean) / deviation;
}

Activations ResNet(Input pictures, const ResNetOptions& options) {
  const CallSite site(pictures);
  Activations result;
  Output x = pictures | StandardizeAsImageNet | Conv("conv1", options.width, 7, 2) |
             BatchNorm("bn1") | Relu | MaxPool(3, {.stride = 2, .padding = Padding::Around(1)});
  for (size_t stage = 0; stage < options.blocks.size(); ++stage) {
    const std::string name = absl::StrCat("layer", stage + 1);
    for (int block = 0; block < options.blocks[stage]; ++block) {
      const VariableScope scope(absl::StrCat(name, "/", block));
      x = Block(x, options.width << stage, stage > 0 && block == 0 ? 2 : 1, options.bottleneck);
    }
    result.layers[name] = x;
  }
  result.features = GlobalAvgPool(x);
  return result;
}

}  // namespace belfry
