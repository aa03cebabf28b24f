#include "belfry/bench/workloads/zoo.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "belfry/bench/workloads/parts.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/embedding.h"
#include "belfry/layers/initializers.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/losses.h"
#include "belfry/layers/normalization.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/softmax_ops.h"

namespace belfry::internal {
namespace {

using absl::StrCat;
using Loss = Output (*)(const TowerInputs&, const Parts&);

constexpr int64_t kClasses = 100;
constexpr int64_t kBytes = 256;
constexpr int64_t kTableRows = 1'000'000;

Layer Conv(const std::string& name, int64_t channels, int64_t kernel, int64_t stride = 1) {
  return Conv2D(name, channels, {kernel, stride, Padding::Around(kernel / 2)});
}

Layer ConvBn(const std::string& name, int64_t channels, int64_t kernel, int64_t stride = 1,
             int64_t groups = 1) {
  return [=](Input x) {
    return x |
           Conv2D(name, channels,
                  {kernel, stride, Padding::Around(kernel / 2), 1, groups, /*bias=*/false}) |
           BatchNorm(name + "/bn");
  };
}

Output ClassLoss(const Output& features, int64_t classes, const TowerInputs& in,
                 const Parts& parts) {
  return Mean(SoftmaxCrossEntropy(features | parts.linear("head", classes), in["label"]));
}

Output ResNet50(const TowerInputs& in, const Parts& parts) {
  Output x = in["image"] | ConvBn("stem", 64, 7, 2) | Relu | MaxPool(3, {2, Padding::Around(1)});
  int64_t width = 64;
  for (const int blocks : {3, 4, 6, 3}) {
    for (int block = 0; block < blocks; ++block) {
      const VariableScope scope(StrCat("width", width, "/block", block));
      const int64_t stride = block == 0 && width > 64 ? 2 : 1;
      const Output change = x | ConvBn("narrow", width, 1) | Relu |
                            ConvBn("conv", width, 3, stride) | Relu | ConvBn("widen", 4 * width, 1);
      x = Relu(change + (block == 0 ? x | ConvBn("shortcut", 4 * width, 1, stride) : x));
    }
    width *= 2;
  }
  return ClassLoss(GlobalAvgPool(x), kClasses, in, parts);
}

Output MobileNet(const TowerInputs& in, const Parts& parts) {
  struct Stage {
    int blocks, expansion, out, stride;
  };
  Output x = in["image"] | ConvBn("stem", 32, 3, 2) | parts.relu6;
  for (const auto [blocks, expansion, out, stride] : {Stage{1, 1, 16, 1},
                                                      {2, 6, 24, 2},
                                                      {3, 6, 32, 2},
                                                      {4, 6, 64, 2},
                                                      {3, 6, 96, 1},
                                                      {3, 6, 160, 2},
                                                      {1, 6, 320, 1}}) {
    for (int block = 0; block < blocks; ++block) {
      const VariableScope scope(StrCat("width", out, "/block", block));
      const int64_t wide = x.shape()[3] * expansion;
      const Output change = (expansion > 1 ? x | ConvBn("widen", wide, 1) | parts.relu6 : x) |
                            ConvBn("depthwise", wide, 3, block == 0 ? stride : 1, wide) |
                            parts.relu6 | ConvBn("narrow", out, 1);
      x = block == 0 ? change : x + change;
    }
  }
  return ClassLoss(x | ConvBn("last", 1280, 1) | parts.relu6 | GlobalAvgPool, kClasses, in, parts);
}

Output Gpt(const TowerInputs& in, const Parts& parts) {
  constexpr int64_t kWidth = 256;
  const auto norm = [](const char* name) { return LayerNorm(name, {.axes = {-1}}); };
  Output x = in["text"] | Embedding("tokens", kBytes, kWidth);
  x = x + GetWeight("positions", {x.shape()[1], kWidth}, {NormalInit(1)});
  for (int block = 0; block < 4; ++block) {
    const VariableScope scope(StrCat("block", block));
    x = x + (x | norm("norm0") | parts.attention("attention", 4, /*causal=*/true));
    x = x + (x | norm("norm1") | parts.linear("up", 4 * kWidth) | parts.gelu |
             parts.linear("down", kWidth));
  }
  return ClassLoss(x | norm("norm"), kBytes, in, parts);
}

Output Recurrent(const TowerInputs& in, const Parts& parts) {
  return ClassLoss(in["text"] | Embedding("tokens", kBytes, 256) | parts.lstm("first", 256) |
                       parts.lstm("second", 256),
                   kBytes, in, parts);
}

Output Unet(const TowerInputs& in, const Parts& parts) {
  Tensor frequencies(kF32, {32});
  for (int i = 0; i < 32; ++i) frequencies.values<float>()[i] = std::pow(1e4, -i / 32.0);
  const Output angles = ExpandDims(in["time"], 1) * Constant(frequencies);
  const Output time = Concat({Sin(angles), Cos(angles)}, 1) | parts.linear("time0", 256) |
                      parts.silu | parts.linear("time1", 256) | parts.silu;
  const auto convolve = [&](const Output& x, const std::string& name, int64_t out) {
    return x | parts.group_norm(name + "/norm", 8) | parts.silu | Conv(name, out, 3);
  };
  const auto block = [&](const char* name, const Output& x, int64_t out) {
    const VariableScope scope(name);
    const Output first = convolve(x, "first", out);
    const Output second = convolve(
        first + (time | parts.linear("time", out) | Reshape({-1, 1, 1, out})), "second", out);
    return second + (x.shape()[3] == out ? x : x | Conv("shortcut", out, 1));
  };
  const Output a = block("down32", in["image"] | Conv("stem", 32, 3), 32);
  const Output b = block("down16", a | Conv("halve32", 32, 3, 2), 64);
  Output x = block("down8", b | Conv("halve16", 64, 3, 2), 128);
  x = x + (x | parts.group_norm("norm", 8) | Reshape({-1, 64, 128}) |
           parts.attention("attention", 4, /*causal=*/false) | Reshape(DimsOf(x)));
  x = block("up8", x, 128);
  x = block("up16", Concat({ResizeNearest(x, 2), b}, 3), 64);
  x = block("up32", Concat({ResizeNearest(x, 2), a}, 3), 32);
  return L2Loss(convolve(x, "head", 3), in["noise"]);
}

Output Lookups(const TowerInputs& in, const Parts& parts) {
  const Output logits = in["rows"] | Embedding("table", kTableRows, 64) | Flatten |
                        parts.linear("dense0", 128) | Relu | parts.linear("dense1", 64) | Relu |
                        parts.linear("head", 1);
  return Mean(SigmoidCrossEntropy(logits, Cast(in["label"], kF32)));
}

class ZooModel final : public ModelDesc {
 public:
  ZooModel(InputSpecs inputs, Loss loss, const Parts& parts)
      : inputs_(std::move(inputs)), loss_(loss), parts_(parts) {}

  InputSpecs Inputs() const override { return inputs_; }
  Output BuildGraph(const TowerInputs& in) const override { return loss_(in, parts_); }

 private:
  InputSpecs inputs_;
  Loss loss_;
  const Parts& parts_;
};

}  // namespace

std::vector<Workload> Zoo() {
  std::vector<Workload> zoo;
  const auto add = [&](const std::string& name, int64_t batch_size, Loss loss,
                       const OptimizerPtr& optimizer, const InputSpecs& inputs,
                       const std::vector<int64_t>& limits) {
    for (const bool by_hand : {false, true}) {
      zoo.push_back({.name = by_hand ? name + "_by_hand" : name,
                     .batch_size = batch_size,
                     .steps = 15,
                     .model = std::make_shared<ZooModel>(inputs, loss,
                                                         by_hand ? PartsByHand() : LibraryParts()),
                     .optimizer = optimizer,
                     .limits = limits});
    }
  };
  const auto images = [](const char* name, int64_t side) {
    return InputSpec{name, kF32, {kAny, side, side, 3}};
  };
  const auto text = [](int64_t length) {
    return InputSpecs{{"text", kI32, {kAny, length}}, {"label", kI32, {kAny, length}}};
  };
  const InputSpec label = {"label", kI32, {kAny}};
  add("resnet50", 8, ResNet50, Momentum(1e-3, 0.9), {images("image", 64), label}, {0, kClasses});
  add("mobilenet", 16, MobileNet, Momentum(1e-3, 0.9), {images("image", 96), label}, {0, kClasses});
  add("unet", 8, Unet, Adam(2e-4),
      {images("image", 32), {"time", kF32, {kAny}}, images("noise", 32)}, {0, 1000, 0});
  add("gpt", 8, Gpt, AdamW(3e-4, 0.01), text(128), {kBytes, kBytes});
  add("lstm", 32, Recurrent, Adam(1e-3), text(64), {kBytes, kBytes});
  add("embedding", 4096, Lookups, Sgd(0.1),
      {{"rows", kI32, {kAny, 16}}, {"label", kI32, {kAny, 1}}}, {kTableRows, 2});
  return zoo;
}

}  // namespace belfry::internal
