// Making and comparing tensors.
#ifndef BELFRY_TESTS_SUPPORT_TENSORS_H_
#define BELFRY_TESTS_SUPPORT_TENSORS_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "belfry/base/tensor.h"

namespace belfry {

Tensor Floats(Shape shape, const std::vector<float>& values);
std::vector<double> ValuesOf(const Tensor& tensor);

// Uniform in [low, high).
Tensor RandomTensor(const Shape& shape, uint64_t seed, double low = -1, double high = 1,
                    DType dtype = kF32);

// Whether the shapes are equal and each element is within tolerance * max(1, the largest of
// `want`). A NaN or an infinity must be matched exactly.
testing::AssertionResult Close(const Tensor& got, const Tensor& want, double tolerance);

}  // namespace belfry

#endif  // BELFRY_TESTS_SUPPORT_TENSORS_H_
