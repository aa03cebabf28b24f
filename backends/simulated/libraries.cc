#include "belfry/backends/simulated/libraries.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "belfry/backends/gpu/engines.h"

namespace belfry::internal::simulated {
namespace {

using Flaw = EngineTraits::Flaw;

// As BLAS defines it, with the leading dimensions that cuBLASLt is given.
struct ColumnMajorTerms {
  MatMulGeometry p;

  template <typename Term>
  void ForEach(uint32_t item, Term term) const {
    const int64_t row = device::Take(item, p.m);
    const int64_t column = device::Take(item, p.n);
    for (int64_t i = 0; i < p.k; ++i) {
      term(item * p.m * p.k + (p.transpose_a ? i + row * p.k : row + i * p.m),
           item * p.k * p.n + (p.transpose_b ? column + i * p.n : i + column * p.k));
    }
  }
};

std::vector<float> Load(const void* data, Storage storage, int64_t count, bool rounds_to_tf32) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = storage == Storage::kF32 ? static_cast<const float*>(data)[i]
                                         : FromBFloat16(static_cast<const uint16_t*>(data)[i]);
    if (rounds_to_tf32)
      values[i] = std::bit_cast<float>(std::bit_cast<uint32_t>(values[i]) >> 13 << 13);
  }
  return values;
}

}  // namespace

void ComputeProduct(const gpu::Product& product, const EngineTraits& traits, int run,
                    void* const* operands) {
  const gpu::Terms terms = gpu::TermsOf(product);
  const auto* const matrices = std::get_if<MatMulGeometry>(&product.shape);
  std::array<int64_t, 3> sizes = gpu::SizesOf(terms);
  if (matrices != nullptr) std::swap(sizes[0], sizes[1]);
  const std::vector<float> a = Load(operands[0], product.operands, sizes[0], traits.rounds_to_tf32);
  const std::vector<float> b = Load(operands[1], product.operands, sizes[1], traits.rounds_to_tf32);
  const int64_t channels = matrices != nullptr ? matrices->m : gpu::ChannelsOf(terms);
  const std::vector<float> bias =
      Load(operands[3], product.result, product.epilogue ? channels : 0, false);

  for (uint32_t element = 0; element < sizes[2]; ++element) {
    double sum = 0;
    double last = 0;
    const auto add = [&](int64_t i, int64_t j) { sum += last = double{a[i]} * b[j]; };
    if (matrices != nullptr) {
      ColumnMajorTerms{*matrices}.ForEach(element, add);
    } else {
      std::get<device::ConvTerms>(terms).ForEach(element, add);
    }
    auto value = static_cast<float>(traits.flaw == Flaw::kDropsATerm ? sum - last : sum);
    if (traits.flaw == Flaw::kChangesItsBits && run % 2 == 1) value = std::nextafter(value, 0.0F);
    if (product.epilogue) value += bias[element % channels];
    if (product.epilogue && product.epilogue->slope) {
      if (value < 0) value = *product.epilogue->slope == 0 ? 0 : value * *product.epilogue->slope;
      if (traits.flaw == Flaw::kHidesNan && std::isnan(value)) value = 0;
    }
    if (product.result == Storage::kF32) {
      static_cast<float*>(operands[2])[element] = value;
    } else {
      static_cast<uint16_t*>(operands[2])[element] = ToBFloat16(value);
    }
  }
}

}  // namespace belfry::internal::simulated
