// Inception v3.
#include "belfry/graph/variables.h"
#include "belfry/layers/normalization.h"
#include "belfry/networks/networks.h"
#include "belfry/networks/parts.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/layout_ops.h"

namespace belfry {
namespace {

Layer Unit(std::string name, int64_t channels, Size2D kernel = 1, Padding padding = kSame,
           int64_t stride = 1) {
  return [=, name = std::move(name)](Input x) {
    const VariableScope scope(name);
    return x | internal::ExactConv("conv", channels, kernel, stride, padding) |
           BatchNorm("bn", {.epsilon = 1e-3}) | Relu;
  };
}

Layer Halving(std::string name, int64_t channels) {
  return Unit(std::move(name), channels, 3, kValid, 2);
}

Output Halved(Input x) { return MaxPool(x, 3, {.stride = 2}); }

// The blocks are named after the size of their maps at 299 pixels. A braced list is built in order.
Output Block35(const Output& x, const Layer& pool, int64_t pooled) {
  return Concat(
      {x | Unit("branch1x1", 64), x | Unit("branch5x5_1", 48) | Unit("branch5x5_2", 64, 5),
       x | Unit("branch3x3dbl_1", 64) | Unit("branch3x3dbl_2", 96, 3) |
           Unit("branch3x3dbl_3", 96, 3),
       x | pool | Unit("branch_pool", pooled)},
      3);
}

Output To17(const Output& x) {
  return Concat({x | Halving("branch3x3", 384),
                 x | Unit("branch3x3dbl_1", 64) | Unit("branch3x3dbl_2", 96, 3) |
                     Halving("branch3x3dbl_3", 96),
                 Halved(x)},
                3);
}

Output Block17(const Output& x, const Layer& pool, int64_t inner) {
  return Concat({x | Unit("branch1x1", 192),
                 x | Unit("branch7x7_1", inner) | Unit("branch7x7_2", inner, {1, 7}) |
                     Unit("branch7x7_3", 192, {7, 1}),
                 x | Unit("branch7x7dbl_1", inner) | Unit("branch7x7dbl_2", inner, {7, 1}) |
                     Unit("branch7x7dbl_3", inner, {1, 7}) | Unit("branch7x7dbl_4", inner, {7, 1}) |
                     Unit("branch7x7dbl_5", 192, {1, 7}),
                 x | pool | Unit("branch_pool", 192)},
                3);
}

Output To8(const Output& x) {
  return Concat({x | Unit("branch3x3_1", 192) | Halving("branch3x3_2", 320),
                 x | Unit("branch7x7x3_1", 192) | Unit("branch7x7x3_2", 192, {1, 7}) |
                     Unit("branch7x7x3_3", 192, {7, 1}) | Halving("branch7x7x3_4", 192),
                 Halved(x)},
                3);
}

Output Block8(const Output& x, const Layer& pool) {
  const Output single = x | Unit("branch3x3_1", 384);
  const Output twice = x | Unit("branch3x3dbl_1", 448) | Unit("branch3x3dbl_2", 384, 3);
  return Concat(
      {x | Unit("branch1x1", 320), single | Unit("branch3x3_2a", 384, {1, 3}),
       single | Unit("branch3x3_2b", 384, {3, 1}), twice | Unit("branch3x3dbl_3a", 384, {1, 3}),
       twice | Unit("branch3x3dbl_3b", 384, {3, 1}), x | pool | Unit("branch_pool", 192)},
      3);
}

}  // namespace

Activations InceptionV3(Input pictures, const InceptionOptions& options) {
  const CallSite site(pictures);
  // PyTorch's averages count the padding.
  const Layer average = options.as_in_fid ? AvgPool(3, {1, kSame}) : [](Input x) {
    return AvgPool(Pad(x, {{}, {1, 1}, {1, 1}, {}}), 3, {1});
  };
  Output x = pictures | Halving("Conv2d_1a_3x3", 32) | Unit("Conv2d_2a_3x3", 32, 3, kValid) |
             Unit("Conv2d_2b_3x3", 64, 3) | Halved | Unit("Conv2d_3b_1x1", 80) |
             Unit("Conv2d_4a_3x3", 192, 3, kValid) | Halved;
  Activations result;
  const auto add = [&](const std::string& name, const auto& block, const auto&... settings) {
    const VariableScope scope(name);
    result.layers[name] = x = block(x, settings...);
  };
  add("Mixed_5b", Block35, average, 32);
  add("Mixed_5c", Block35, average, 64);
  add("Mixed_5d", Block35, average, 64);
  add("Mixed_6a", To17);
  add("Mixed_6b", Block17, average, 128);
  add("Mixed_6c", Block17, average, 160);
  add("Mixed_6d", Block17, average, 160);
  add("Mixed_6e", Block17, average, 192);
  add("Mixed_7a", To8);
  add("Mixed_7b", Block8, average);
  add("Mixed_7c", Block8, options.as_in_fid ? MaxPool(3, {1, kSame}) : average);
  result.features = GlobalAvgPool(x);
  return result;
}

}  // namespace belfry
