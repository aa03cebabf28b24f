#include "belfry/examples/super_resolution/super_resolution.h"

#include <cmath>

#include "belfry/examples/photographs/patches.h"
#include "belfry/examples/photographs/quality.h"

namespace examples {
namespace {

using namespace belfry;
using absl::StrCat;

class SuperResolution final : public ModelDesc, public Recipe {
 public:
  explicit SuperResolution(const Config& config)
      : scale_(config.Integer("scale", 3, {2, 8})),
        width_(config.Integer("width", 32, {2, 1024})),
        blocks_(config.Integer("blocks", 6, {1, 256})),
        window_(config.Integer("window", 24, {2, 128})),
        sizes_(ReadPatchSizes(config, {360, 72, 360}, scale_ * window_)) {}

  InputSpecs Inputs() const override {
    return {{"small", kF32, {kAny, kAny, kAny, 3}}, {"large", kF32, {kAny, kAny, kAny, 3}}};
  }

  Output BuildGraph(const TowerInputs& in) const override {
    // Every branch ends in zeros, so that training starts from bicubic upscaling.
    const ConvOptions zeros = {.init = ConstantInit(0)};
    Output x = in["small"] | Conv2D("head", width_);
    for (int i = 0; i < blocks_; ++i) {
      if (i == blocks_ / 2) x = x + NonLocal(x);
      const VariableScope block(StrCat("block", i));
      x = x + (x | Conv2D("conv0", width_) | Relu | Conv2D("conv1", width_, zeros));
    }
    const Output detail = x | Conv2D("tail", 3 * scale_ * scale_, zeros) | DepthToSpace(scale_);
    const Output upscaled = (UpscaleBicubic(in["small"], scale_) + detail) | Named("prediction");
    MeasureUpscaling(in["small"], upscaled, in["large"], scale_);
    return L1Loss(upscaled, in["large"]);
  }

  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override {
    return UpscalingSamples(request, sizes_, scale_);
  }
  int64_t SizeMultiple() const override { return window_; }
  std::vector<std::string> Metrics() const override { return UpscalingMetrics(); }

 private:
  // Each pixel attends to all of its window, pooled 2x2. With windows, the cost of a large picture
  // grows only with its area.
  Output NonLocal(const Output& x) const {
    const VariableScope scope("non_local");
    const ArgScope<ConvOptions> pointwise({.kernel = 1});
    const int64_t depth = width_ / 2;
    const Output tiles = SpaceToDepth(x, window_);
    const Output windows = tiles | Reshape({-1, window_, window_, width_});
    const Layer to_pooled_rows = [&](Input y) {
      return y | MaxPool(2) | Reshape({-1, (window_ / 2) * (window_ / 2), depth});
    };
    const Output queries =
        windows | Conv2D("theta", depth) | Reshape({-1, window_ * window_, depth});
    const Output keys = windows | Conv2D("phi", depth) | to_pooled_rows;
    const Output values = windows | Conv2D("g", depth) | to_pooled_rows;
    const Output weights = Softmax(MatMul(queries / std::sqrt(depth), keys, {.transpose_b = true}));
    return MatMul(weights, values) | Reshape({-1, window_, window_, depth}) |
           Conv2D("out", width_, {.init = ConstantInit(0)}) | Reshape(DimsOf(tiles)) |
           DepthToSpace(window_);
  }

  int64_t scale_;
  int64_t width_;
  int64_t blocks_;
  int64_t window_;
  PatchSizes sizes_;
};

}  // namespace

Model SuperResolutionModel() { return Model::Of<SuperResolution>("super_resolution"); }

}  // namespace examples
