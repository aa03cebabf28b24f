#include "belfry/graph/initial_value.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "belfry/base/convert.h"
#include "belfry/base/fill_random.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/graph/initial_value_internal.h"

namespace belfry {

Initializer ConstantInit(double value) {
  return [value](const Shape&) { return InitialValue{.offset = value}; };
}

Initializer ValuesInit(Tensor values) {
  return [values = std::move(values)](const Shape&) {
    return InitialValue{.kind = InitialValue::Kind::kValues, .values = values.Clone()};
  };
}

namespace internal {
namespace {

using Kind = InitialValue::Kind;

// Gram-Schmidt on a matrix of normal draws, over its rows or its columns, whichever are fewer.
void Orthonormalize(std::span<float> matrix, int64_t columns) {
  const int64_t rows = std::ssize(matrix) / columns;
  const int64_t count = std::min(rows, columns);
  const int64_t length = std::max(rows, columns);
  const auto at = [&](int64_t vector, int64_t i) -> float& {
    return rows <= columns ? matrix[vector * columns + i] : matrix[i * columns + vector];
  };
  std::vector<double> basis(matrix.size());
  for (int64_t vector = 0; vector < count; ++vector) {
    double* const v = &basis[vector * length];
    for (int64_t i = 0; i < length; ++i) v[i] = at(vector, i);
    for (const double* done = basis.data(); done < v; done += length) {
      const double overlap = std::transform_reduce(v, v + length, done, 0.0);
      for (int64_t i = 0; i < length; ++i) v[i] -= overlap * done[i];
    }
    const double norm = std::sqrt(std::transform_reduce(v, v + length, v, 0.0));
    for (int64_t i = 0; i < length; ++i) at(vector, i) = static_cast<float>(v[i] /= norm);
  }
}

void FillDraws(Kind kind, const Shape& shape, uint64_t key, std::span<float> draws) {
  FillRandom(kind == Kind::kUniform ? Distribution::kUniform : Distribution::kNormal, key, 0, 0,
             draws);
  if (kind == Kind::kTruncatedNormal) {
    RandomStream redraws(key, 1);
    for (float& draw : draws) {
      while (std::abs(draw) > 2) draw = static_cast<float>(redraws.Normal());
    }
  }
  if (kind == Kind::kOrthogonal && !draws.empty()) Orthonormalize(draws, shape[-1]);
}

}  // namespace

absl::Status CheckInitialValue(const InitialValue& initial, const TensorType& type) {
  if (initial.kind == Kind::kValues && initial.values.shape() != type.shape) {
    return Invalid("the initial values have the shape ", initial.values.shape(), ", not ",
                   type.shape);
  }
  if (initial.kind == Kind::kOrthogonal && type.shape.rank() < 2) {
    return Invalid("an orthogonal start needs two axes or more, not ", type.shape);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Draw(const InitialValue& initial, const TensorType& type, uint64_t key) {
  BELFRY_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(type));
  if (initial.kind == Kind::kValues && initial.values.dtype() == type.dtype && initial.scale == 1 &&
      initial.offset == 0 && !IsFloat(type.dtype)) {  // A double would drop the low bits of an i64.
    std::ranges::copy(initial.values.bytes(), result.bytes().begin());
    return result;
  }
  Tensor draws = initial.values;
  if (initial.kind != Kind::kConstant && initial.kind != Kind::kValues) {
    BELFRY_ASSIGN_OR_RETURN(draws,
                            type.dtype == kF32 ? result : Tensor::Allocate({kF32, type.shape}));
    FillDraws(initial.kind, type.shape, key, draws.values<float>());
  }
  VisitDType(type.dtype, [&]<typename T>(T) {
    const std::span<T> out = result.values<T>();
    if (initial.kind == Kind::kConstant) {
      std::ranges::fill(out, Convert<T>(initial.offset));
      return;
    }
    VisitDType(draws.dtype(), [&]<typename From>(From) {
      std::ranges::transform(draws.values<From>(), out.begin(), [&](From draw) {
        return Convert<T>(static_cast<double>(draw) * initial.scale + initial.offset);
      });
    });
  });
  return result;
}

}  // namespace internal
}  // namespace belfry
