// The one table of ONNX's operators. Import reads those in it, and export writes no others.
#ifndef BELFRY_ONNX_OPERATORS_H_
#define BELFRY_ONNX_OPERATORS_H_

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "belfry/onnx/call.h"
#include "belfry/ops/elementwise_table.h"

namespace belfry::internal::importing {

inline constexpr int64_t kNewestOperatorSet = 29;

struct Operator {
  static constexpr unsigned kAll = ~0U;

  std::string_view name;
  // Builds the outputs from ordinary ops; the leading ones, if it lacks some. Where the inputs are
  // constants, the same ops compute the outputs at once.
  std::function<Values(Call&)> import;
  // A bit for each input whose elements it only rearranges, so that it serves for sizes too.
  unsigned moves = 0;
  // For a binary one: its result for two sizes, if that can be told.
  std::optional<Dim> (*on_sizes)(const Dim&, const Dim&) = nullptr;
  // How many leading inputs must be constants for that; with 0 it sees to constants itself.
  size_t folded_inputs = SIZE_MAX;
  int64_t since = 7;  // Earlier operator sets meant something else by it.
  // The op of ours that is the same on floats.
  std::optional<Elementwise> same_as;
};

// Null if there is none.
const Operator* FindOperator(std::string_view name);
const Operator& OperatorFor(Elementwise op);

// Its parts, each in a file of its own.
using Operators = std::vector<Operator>;
Operators ArithmeticOperators();
Operators ActivationOperators();
Operators ShapeOperators();
Operators SlicingOperators();
Operators IndexOperators();
Operators ReductionOperators();
Operators ProductOperators();
Operators AttentionOperators();
Operators NormOperators();
Operators LossOperators();
Operators ConvolutionOperators();
Operators PoolingOperators();
Operators ResizeOperators();
Operators RecurrentOperators();
Operators ControlOperators();

// What several of them need.

// An operator whose one result `function` makes from the inputs, aligned.
Operator Pointwise(std::string_view name, size_t inputs,
                   std::function<Output(const std::vector<Output>&, Call&)> function);
// Negative ones count from the end.
Output FromTheFront(const Value& indices, const Dim& length);
// With that size, which the run checks, where a reshape has left it open.
Output WithSize(const Output& x, int axis, int64_t size);
// Also where ONNX's softmax would give them, which graphs look for. Ours gives the limit there.
Output NansOf(const Output& x);
// The product of the weights and the values as one Attention, if the weights are a softmax of
// products. Otherwise empty.
Value FusedAttention(const Value& weights, const Value& values);
// Along one axis, with a scalar or, if that is empty, with zeros.
Output PadWith(const Output& x, int axis, const Dim& before, const Dim& after, const Output& value);

}  // namespace belfry::internal::importing

#endif  // BELFRY_ONNX_OPERATORS_H_
