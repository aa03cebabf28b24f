#include "belfry/layers/weight_norm.h"

#include <cmath>

#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/variable_patterns.h"
#include "belfry/graph/variables_internal.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {
namespace {

constexpr double kLeastNorm = 1e-12;  // Keeps a column of zeros finite.

// Of the elements that it draws for a matrix.
double MeanSquare(const InitialValue& initial, double rows, double columns) {
  double mean = 0;
  double square = 0;
  switch (initial.kind) {
    case InitialValue::Kind::kConstant:
      break;
    case InitialValue::Kind::kNormal:
      square = 1;
      break;
    case InitialValue::Kind::kTruncatedNormal:
      square = 0.7737;
      break;
    case InitialValue::Kind::kUniform:
      mean = 0.5;
      square = 1.0 / 3;
      break;
    case InitialValue::Kind::kOrthogonal:
      square = 1 / std::max(rows, columns);
      break;
    case InitialValue::Kind::kValues:
      for (int64_t i = 0; i < initial.values.num_elements(); ++i) {
        mean += initial.values.At(i) / (rows * columns);
        square += initial.values.At(i) * initial.values.At(i) / (rows * columns);
      }
  }
  return initial.scale * (initial.scale * square + 2 * initial.offset * mean) +
         initial.offset * initial.offset;
}

Variable LengthsOf(const Variable& weight) {
  internal::GraphData& graph = internal::CurrentGraph();
  std::string name = weight.name() + "/g";
  if (const int id = graph.FindVariable(name); id >= 0) return {&graph, id};
  const Shape shape = {weight.shape()[-1]};
  const auto rows =
      static_cast<double>(weight.shape().Subshape(0, weight.shape().rank() - 1).num_elements());
  const double length = std::sqrt(rows * MeanSquare(weight.info().initial, rows, shape[0]));
  return internal::CreateVariable({.name = std::move(name),
                                   .type = {weight.dtype(), shape},
                                   .device = weight.device(),
                                   .role = weight.role(),
                                   .initial = ConstantInit(length)(shape),
                                   .placement = "beside " + weight.name()});
}

}  // namespace

RemapVariables::Getter WeightNorm(std::string pattern, Location location) {
  return [pattern = std::move(pattern), location](Variable weight, Output value) {
    const CallSite site(location);
    if (weight.name().ends_with("/g") || !internal::Selects("WeightNorm", pattern, weight))
      return value;
    if (value.rank() < 2) {
      internal::Fail("weight normalization needs a matrix, and ", internal::Quoted(weight.name()),
                     " is ", value.shape());
    }
    const Output norms = Sqrt(SumTo(Square(value), {value.shape()[-1]}));
    const Output lengths = internal::CompanionWeight(LengthsOf(weight));
    return value * (lengths / Maximum(norms, kLeastNorm));
  };
}

}  // namespace belfry
