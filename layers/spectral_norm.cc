#include "belfry/layers/spectral_norm.h"

#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/layer_updates.h"
#include "belfry/graph/variable_patterns.h"
#include "belfry/graph/variables_internal.h"
#include "belfry/layers/initializers.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

constexpr double kTiny = 1e-12;  // Keeps a matrix of zeros finite.

Output Unit(const Output& vector) { return vector / Maximum(Sqrt(Sum(Square(vector))), kTiny); }

Variable PowerVector(const Variable& weight) {
  internal::GraphData& graph = internal::CurrentGraph();
  std::string name = weight.name() + "/u";
  if (const int id = graph.FindVariable(name); id >= 0) return {&graph, id};
  const Shape shape = {weight.shape()[-1], 1};
  return internal::CreateVariable({.name = std::move(name),
                                   .type = {weight.dtype(), shape},
                                   .device = weight.device(),
                                   .role = VariableRole::kModelState,
                                   .initial = NormalInit(1)(shape),
                                   .placement = "beside " + weight.name()});
}

Output Normalize(const Variable& weight, const Output& value) {
  if (value.rank() < 2) {
    internal::Fail("spectral normalization needs a matrix, and ", internal::Quoted(weight.name()),
                   " is ", value.shape());
  }
  const Output matrix = Reshape(value, {-1, DimOf(value, -1)});
  const Variable u = PowerVector(weight);
  internal::MarkAsStatistic(u);
  const Output old_u = internal::ReadStatistic(u);
  const Output v = StopGradient(Unit(MatMul(matrix, old_u)));
  const Output image = MatMul(matrix, v, {.transpose_a = true});
  const Output new_u = StopGradient(Unit(image));
  const Output sigma = Sum(image * new_u);
  const Output normalized = value / Maximum(sigma, kTiny);
  // From a vector of zeros the iteration would never recover.
  internal::AddLayerUpdate({normalized, [=] {
                              const DeviceScope beside(u.device());
                              return Assign(u, Select(sigma, new_u, old_u));
                            }});
  return normalized;
}

}  // namespace

RemapVariables::Getter SpectralNorm(std::string pattern, Location location) {
  return [pattern = std::move(pattern), location](Variable weight, Output value) {
    const CallSite site(location);
    return internal::Selects("SpectralNorm", pattern, weight) ? Normalize(weight, value) : value;
  };
}

}  // namespace belfry
