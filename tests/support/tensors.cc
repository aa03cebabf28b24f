#include "belfry/tests/support/tensors.h"

#include <algorithm>
#include <cmath>

#include "belfry/base/random.h"

namespace belfry {

Tensor Floats(Shape shape, const std::vector<float>& values) {
  return Tensor::Of(std::move(shape), values);
}

std::vector<double> ValuesOf(const Tensor& tensor) {
  const Tensor doubles = tensor.Cast(kF64);
  return {doubles.values<double>().begin(), doubles.values<double>().end()};
}

Tensor RandomTensor(const Shape& shape, uint64_t seed, double low, double high, DType dtype) {
  Tensor tensor(kF64, shape);
  RandomStream random(seed);
  for (double& value : tensor.values<double>()) value = random.Uniform(low, high);
  return tensor.Cast(dtype);
}

testing::AssertionResult Close(const Tensor& got, const Tensor& want, double tolerance) {
  if (got.shape() != want.shape()) {
    return testing::AssertionFailure()
           << "the shape is " << got.shape().ToString() << ", not " << want.shape().ToString();
  }
  const std::vector<double> a = ValuesOf(got);
  const std::vector<double> b = ValuesOf(want);
  double scale = 1;
  for (const double value : b) scale = std::max(scale, std::isfinite(value) ? std::abs(value) : 0);
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i])) ||
        std::abs(a[i] - b[i]) <= tolerance * scale)
      continue;
    return testing::AssertionFailure() << "element " << i << " is " << a[i] << ", not " << b[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace belfry
