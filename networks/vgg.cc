// VGG.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "belfry/networks/networks.h"
#include "belfry/networks/parts.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/math_ops.h"

namespace belfry {

Activations Vgg(Input pictures, const VggOptions& options) {
  const CallSite site(pictures);
  Activations result;
  Output x =
      options.caffe_scaling
          ? (pictures + 1) * 127.5 -
                Constant(Tensor::Of<float>({3}, {123.68, 116.779, 103.939}).Cast(pictures.dtype()))
          : StandardizeAsImageNet(pictures);
  for (size_t stage = 0; stage < options.convolutions.size(); ++stage) {
    if (stage > 0) x = MaxPool(x, 2);
    for (int i = 0; i < options.convolutions[stage]; ++i) {
      const std::string name = absl::StrCat("conv", stage + 1, "_", i + 1);
      result.layers[name] = x =
          x |
          internal::ExactConv(name, options.width << std::min<size_t>(stage, 3), 3, 1, kSame,
                              /*bias=*/true) |
          Relu;
    }
  }
  result.features = GlobalAvgPool(x);
  return result;
}

}  // namespace belfry
