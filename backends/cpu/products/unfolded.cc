#include "belfry/backends/cpu/products/unfolded.h"

#include <algorithm>
#include <array>

#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/products/matmul.h"
#include "belfry/backends/cpu/products/moves.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kMaxPatchFloats = 1 << 23;

// Of one image.
int64_t PatchFloats(const ConvGeometry& conv) {
  return conv.h.output * conv.w.output * conv.h.kernel * conv.w.kernel * conv.in_channels;
}

class UnfoldedKernel final : public Kernel {
 public:
  UnfoldedKernel(ConvPass pass, const ConvGeometry& conv, int threads)
      : pass_(pass),
        conv_(conv),
        product_(MakeBlockedMatMul(ProductOfPatches(pass, conv), threads)),
        patch_floats_(RoundUp(conv.batch * PatchFloats(conv), kLineFloats)) {}

  int64_t scratch_bytes() const override {
    return patch_floats_ * sizeof(float) + product_->scratch_bytes();
  }

  std::string algorithm() const override { return "unfolding"; }

  absl::Status Run(const KernelArgs& args) override {
    float* const patches = static_cast<float*>(args.scratch);
    const int64_t image_size = conv_.h.input * conv_.w.input * conv_.in_channels;
    if (pass_ == ConvPass::kInputGrad) {
      absl::Status status =
          product_->Run({args.inputs, {&args.scratch, 1}, patches + patch_floats_, args.pool});
      args.pool->ParallelFor(conv_.batch, [&](int64_t image, int) {
        Fold(patches + image * PatchFloats(conv_), args.output() + image * image_size);
      });
      return status;
    }
    args.pool->ParallelFor(conv_.batch, [&](int64_t image, int) {
      Unfold(args.input(0) + image * image_size, patches + image * PatchFloats(conv_));
    });
    const std::array<const void*, 2> operands = {patches, args.inputs[1]};
    return product_->Run({operands, args.outputs, patches + patch_floats_, args.pool});
  }

 private:
  // Calls visit(offset in the image's patches, offset in the image or -1 for padding).
  template <typename Visit>
  void ForEachTap(Visit visit) const {
    const auto& [batch, in, out, groups, h, w] = conv_;
    int64_t in_patches = 0;
    for (int64_t pixel = 0; pixel < h.output * w.output; ++pixel) {
      for (int64_t tap = 0; tap < h.kernel * w.kernel; ++tap, in_patches += in) {
        const int64_t row = pixel / w.output * h.stride + tap / w.kernel * h.dilation - h.pad;
        const int64_t column = pixel % w.output * w.stride + tap % w.kernel * w.dilation - w.pad;
        const bool inside = row >= 0 && row < h.input && column >= 0 && column < w.input;
        visit(in_patches, inside ? (row * w.input + column) * in : -1);
      }
    }
  }

  void Unfold(const float* image, float* patches) const {
    ForEachTap([&](int64_t to, int64_t from) {
      if (from < 0) {
        std::fill_n(patches + to, conv_.in_channels, 0.0f);
      } else {
        std::copy_n(image + from, conv_.in_channels, patches + to);
      }
    });
  }

  void Fold(const float* patches, float* image) const {
    std::fill_n(image, conv_.h.input * conv_.w.input * conv_.in_channels, 0.0f);
    ForEachTap([&](int64_t from, int64_t to) {
      if (to >= 0) AddRows({patches + from, 0}, 1, conv_.in_channels, {image + to, 0});
    });
  }

  ConvPass pass_;
  ConvGeometry conv_;
  std::unique_ptr<Kernel> product_;
  int64_t patch_floats_;
};

}  // namespace

MatMulGeometry ProductOfPatches(ConvPass pass, const ConvGeometry& conv) {
  const int64_t pixels = conv.batch * conv.h.output * conv.w.output;
  const int64_t in = conv.h.kernel * conv.w.kernel * conv.in_channels, out = conv.out_channels;
  if (pass == ConvPass::kForward) return {1, pixels, out, in, false, false};
  if (pass == ConvPass::kInputGrad) return {1, pixels, in, out, false, true};
  return {1, in, out, pixels, true, false};
}

std::unique_ptr<Kernel> MakeUnfoldedConv(ConvPass pass, const ConvGeometry& conv, int threads) {
  if (conv.groups != 1 || conv.batch * PatchFloats(conv) > kMaxPatchFloats) return nullptr;
  return std::make_unique<UnfoldedKernel>(pass, conv, threads);
}

}  // namespace belfry::internal::cpu
