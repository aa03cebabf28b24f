// Small tensors and files for the tests of formats and data.
#ifndef BELFRY_TESTS_FORMATS_TENSORS_H_
#define BELFRY_TESTS_FORMATS_TENSORS_H_

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "belfry/base/tensor.h"

namespace belfry {

// 0, 1, 2, ...; for u8, modulo 251.
inline Tensor Counting(DType dtype, const Shape& shape) {
  std::vector<int32_t> values(shape.num_elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = dtype == kU8 ? i % 251 : i;
  return Tensor::Of(shape, values).Cast(dtype);
}

inline std::vector<double> ValuesOf(const Tensor& tensor) {
  const Tensor wide = tensor.Cast(kF64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

// Infinite if the shapes differ or a value is NaN.
inline double MaxDifference(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return INFINITY;
  const std::vector<double> left = ValuesOf(a);
  const std::vector<double> right = ValuesOf(b);
  double most = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    const double difference = std::abs(left[i] - right[i]);
    most = std::isnan(difference) ? INFINITY : std::max(most, difference);
  }
  return most;
}

// The IDX file of a u8 tensor.
inline std::string IdxBytes(const Tensor& array) {
  std::string bytes = {0, 0, 8, static_cast<char>(array.shape().rank())};
  for (const int64_t size : array.shape()) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes.append(array.values<uint8_t>().begin(), array.values<uint8_t>().end());
}

}  // namespace belfry

#endif  // BELFRY_TESTS_FORMATS_TENSORS_H_
