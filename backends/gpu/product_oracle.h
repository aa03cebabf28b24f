// What the host expects of a convolution or a matrix product.
#ifndef BELFRY_BACKENDS_GPU_PRODUCT_ORACLE_H_
#define BELFRY_BACKENDS_GPU_PRODUCT_ORACLE_H_

#include <array>
#include <variant>

#include "belfry/backends/gpu/device/products.h"
#include "belfry/backends/gpu/trial.h"

namespace belfry::internal::gpu {

using Terms = std::variant<device::ConvTerms, device::MatMulTerms>;

// The most that one element sums.
int64_t CountTerms(const Terms& terms);
// The elements of the two operands and of the result.
std::array<int64_t, 3> SizesOf(const Terms& terms);
// The length of the result's last axis, and so of a bias.
int64_t ChannelsOf(const Terms& terms);

// `slots` are the two operands, the result and, with an epilogue, the bias.
Expectation ExpectationOf(const Terms& terms, std::span<const Slot> slots, bool tf32,
                          const std::optional<Epilogue>& epilogue);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_PRODUCT_ORACLE_H_
