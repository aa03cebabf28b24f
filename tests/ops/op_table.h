// The table that drives the op tests. Every registered op must appear in some row.
#ifndef BELFRY_TESTS_OPS_OP_TABLE_H_
#define BELFRY_TESTS_OPS_OP_TABLE_H_

#include <functional>
#include <string>
#include <vector>

#include "belfry/graph/builder.h"

namespace belfry {

// Seeded values, uniform in [low, high). Floats keep clear of multiples of 0.5, where ops have
// kinks.
struct Argument {
  Shape shape;
  double low = -2;
  double high = 2;
  bool integer = false;  // Then i32, and not differentiated.
  // Whether the graph is built without knowing the batch, nor an image's height and width.
  bool unknown_sizes = true;
};

using Arguments = std::vector<Output>;

// `build` is called with f32 and with f64 arguments.
struct OpRow {
  std::string name;
  std::vector<Argument> arguments;
  std::function<Output(const Arguments&)> build;
  // False where the gradient is not the derivative, or the result is no float.
  bool differentiable = true;
};

std::vector<OpRow> ArrayRows();
std::vector<OpRow> CoreRows();
std::vector<OpRow> LayerRows();
std::vector<OpRow> DrawAndCellRows();

// Each of these has a counterpart of its name in tests/interop/pytorch_rows.py.
std::vector<OpRow> FunctionRows();
std::vector<OpRow> PositionRows();
std::vector<OpRow> SamplingRows();
std::vector<OpRow> ModuleRows();

}  // namespace belfry

#endif  // BELFRY_TESTS_OPS_OP_TABLE_H_
