#include "belfry/tests/ops/row_graph.h"

#include <cmath>

#include "belfry/backends/reference/interpreter.h"
#include "belfry/base/log.h"
#include "belfry/graph/scopes.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/tests/support/status_matchers.h"
#include "belfry/tests/support/tensors.h"

namespace belfry {
namespace {

using internal::reference::Interpreter;

Tensor ValueOf(const Argument& argument, uint64_t seed, DType dtype) {
  Tensor values = RandomTensor(argument.shape, seed, argument.low, argument.high, kF64);
  for (double& value : values.values<double>()) {
    if (argument.integer) {
      value = std::floor(value);
    } else if (std::abs(std::remainder(value, 0.5)) < 0.01) {
      value += 0.03;
    }
  }
  return values.Cast(argument.integer ? kI32 : kF32).Cast(argument.integer ? kI32 : dtype);
}

}  // namespace

std::vector<OpRow> AllRows() {
  std::vector<OpRow> rows;
  for (const auto family : {ArrayRows, CoreRows, LayerRows, DrawAndCellRows, FunctionRows,
                            PositionRows, SamplingRows, ModuleRows})
    std::ranges::move(family(), std::back_inserter(rows));
  return rows;
}

RowGraph::RowGraph(const OpRow& row, DType dtype, const DeviceName& device) {
  const LogCapture quiet([](std::string_view) {});
  const GraphScope scope(graph);
  const DeviceScope placed(device);
  Arguments arguments;
  for (const Argument& argument : row.arguments) {
    Shape shape = argument.shape;
    for (int axis = 0;
         argument.unknown_sizes && axis < (shape.rank() == 4 ? 3 : std::min(shape.rank() - 1, 1));
         ++axis) {
      shape[axis] = kAny;
    }
    arguments.push_back(Placeholder("argument", argument.integer ? kI32 : dtype, shape));
    feeds.push_back({arguments.back(), ValueOf(argument, feeds.size(), dtype)});
    if (!argument.integer) floats.push_back(arguments.back());
  }
  everything = {row.build(arguments)};
  if (!row.differentiable) return;

  std::vector<Output> results = everything;
  for (int order = 0; order < 2; ++order) {
    std::vector<Output> terms = {Constant(0, dtype)};
    for (const Output& result : results) {
      if (result) terms.push_back(Project(result));
    }
    costs.push_back(AddN(terms));
    results = gradients.emplace_back(Gradients(costs.back(), floats));
    std::ranges::copy_if(results, std::back_inserter(everything),
                         [](const Output& x) { return bool{x}; });
  }
}

Output RowGraph::Project(const Output& x) {
  const Shape shape = Must(Interpreter(graph).Run({{x}, {}, feeds, 0}))[0].shape();
  return Sum(Square(x + 1) *
             Constant(RandomTensor(shape, 100 + graph.num_nodes(), -1, 1).Cast(x.dtype())));
}

}  // namespace belfry
