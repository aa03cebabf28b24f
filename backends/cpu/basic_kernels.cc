// Products, casts and random numbers.
#include <algorithm>

#include "belfry/backends/cpu/kernels.h"
#include "belfry/backends/cpu/products/products.h"
#include "belfry/base/fill_random.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/node_geometry.h"

namespace belfry::internal::cpu {
namespace {

// Calls body(first, count) on parts of the output, in parallel.
template <typename Body>
std::unique_ptr<Kernel> InChunks(const OpSpec& spec, Body body) {
  static constexpr int64_t kChunk = 8192;
  return KernelOf([body, elements = spec.output.shape.num_elements()](const KernelArgs& args) {
    args.pool->ParallelFor(DivideUp(elements, kChunk), [&](int64_t chunk, int /*thread*/) {
      body(args, chunk * kChunk, std::min(kChunk, elements - chunk * kChunk));
    });
    return absl::OkStatus();
  });
}

KernelOr Convolution(ConvPass pass, const OpSpec& spec, int threads) {
  if (spec.output.dtype != kF32) return nullptr;
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry conv, ConvGeometryOf(pass, {spec.inputs, spec.attrs}));
  if (spec.allows_bfloat16) {
    if (auto kernel = MakeBFloat16Conv(pass, conv, threads)) return kernel;
  }
  return MakeConvKernel(pass, conv, threads);
}

KernelOr Product(const OpSpec& spec, int threads) {
  if (spec.output.dtype != kF32) return nullptr;
  const MatMulGeometry product = MatMulGeometryOf({spec.inputs, spec.attrs});
  if (spec.allows_bfloat16) {
    if (auto kernel = MakeBFloat16MatMul(product, threads)) return kernel;
  }
  return MakeMatMulKernel(product, threads, spec.shares_weights);
}

KernelOr Random(Distribution distribution, const OpSpec& spec, int /*threads*/) {
  return InChunks(spec, [distribution, key = spec.attrs.integer("key")](
                            const KernelArgs& args, int64_t first, int64_t count) {
    FillRandom(distribution, key, *args.input<int64_t>(0), first,
               std::span(args.output() + first, count));
  });
}

KernelOr CastToFloat(const OpSpec& spec, int /*threads*/) {
  if (spec.output.dtype != kF32) return nullptr;
  return VisitDType(spec.inputs[0].dtype, [&]<typename From>(From) {
    return InChunks(spec, [](const KernelArgs& args, int64_t first, int64_t count) {
      const From* const in = args.input<From>(0) + first;
      float* const out = args.output() + first;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(in[i]);
    });
  });
}

}  // namespace

void AddBasicKernels(KernelTable& table) {
  table["Conv2D"] = std::bind_front(Convolution, ConvPass::kForward);
  table["Conv2DInputGrad"] = std::bind_front(Convolution, ConvPass::kInputGrad);
  table["Conv2DFilterGrad"] = std::bind_front(Convolution, ConvPass::kFilterGrad);
  table["MatMul"] = Product;
  table["RandomUniform"] = std::bind_front(Random, Distribution::kUniform);
  table["RandomNormal"] = std::bind_front(Random, Distribution::kNormal);
  table["Cast"] = CastToFloat;
}

}  // namespace belfry::internal::cpu
