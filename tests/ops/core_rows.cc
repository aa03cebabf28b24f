#include "belfry/graph/variables.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/ops/op_table.h"

namespace belfry {
namespace {

using X = const Arguments&;

const Argument kMatrix{{3, 19}};
const Argument kPositive{{3, 19}, 0.3, 3};
const Argument kImages{{2, 5, 6, 4}};

Argument Known(Shape shape) {
  return {.shape = std::move(shape), .low = -1, .high = 1, .unknown_sizes = false};
}

OpRow Unary(std::string name, Output (*op)(Input), const Argument& argument = kMatrix) {
  return {std::move(name), {argument}, [op](X x) { return op(x[0]); }};
}

OpRow Binary(std::string name, Output (*op)(const Operand&, const Operand&),
             Argument a = {{2, 1, 19}}, Argument b = kMatrix) {
  return {std::move(name), {std::move(a), std::move(b)}, [op](X x) { return op(x[0], x[1]); }};
}

OpRow Convolution(std::string name, Shape filter, Window window) {
  return {std::move(name), {kImages, Known(std::move(filter))}, [window](X x) {
            return Convolve(x[0], x[1], window);
          }};
}

OpRow Product(std::string name, Shape a, Shape b, MatMulOptions options) {
  return {std::move(name), {{std::move(a)}, {std::move(b)}}, [options](X x) {
            return MatMul(x[0], x[1], options);
          }};
}

// Three ranks on three devices, each weighted differently.
OpRow Collective(std::string name, std::function<Output(Input, const Membership&)> op) {
  return {std::move(name), {kMatrix}, [op = std::move(op)](X x) {
            std::vector<Output> results;
            for (int rank = 0; rank < 3; ++rank) {
              const DeviceScope device(Cpu(rank));
              results.push_back(op(Sin(x[0] + rank), {"group", rank, 3}) * (rank + 1));
            }
            return AddN(results);
          }};
}

Output ThroughAVariable(X x) {
  const Variable v = GetVariable("v", {19}, {ConstantInit(1), x[0].dtype()});
  const ControlDependencies after({Group({Assign(v, Sum(x[0], {0}))})});
  return v * x[0];
}

}  // namespace

std::vector<OpRow> CoreRows() {
  return {
      Binary("Add", operator+),
      Binary("Sub", operator-),
      Binary("Mul", operator*),
      Binary("MulByOneRow", operator*, {{1, 19}}),
      Binary("MulByAScalar", operator*, {{}}),
      Binary("MulByAColumn", operator*, {{3, 1}}),
      Binary("MulByARowOfLanes", operator*, {{32}}, {{3, 32}}),
      Binary("AddNothing", operator+, {{19}}, {{0, 19}}),
      Binary("Div", operator/, {{19}}, kPositive),
      Binary("Pow", Pow, kPositive, {{19}}),
      {"PowOfNegatives", {kMatrix}, [](X x) { return Pow(x[0], 3) + Pow(x[0], 0); }},
      Binary("Maximum", Maximum),
      Binary("Minimum", Minimum),
      {"Clip", {kMatrix}, [](X x) { return Clip(x[0], -0.5, 1); }},
      Binary("Less", Less),
      Binary("GreaterEqual", GreaterEqual),
      {"Equal", {kMatrix}, [](X x) { return NotEqual(Floor(x[0]), Round(x[0])); }},
      {"Select",
       {{{3, 1}, 0, 2, true}, kMatrix, {{19}}},
       [](X x) { return Select(x[0], x[1], x[2]); }},
      {"Integers",
       {{{3, 4}, -5, 5, true}},
       [](X x) { return Sum(Abs(x[0]) * 3 - 1, {1}) + Min(x[0]); },
       false},
      Unary("Neg", operator-),
      Unary("Abs", Abs),
      Unary("Sign", Sign),
      Unary("Square", Square),
      Unary("Sqrt", Sqrt, kPositive),
      Unary("Rsqrt", Rsqrt, kPositive),
      Unary("Exp", Exp),
      Unary("Log", Log, kPositive),
      Unary("Sin", Sin),
      Unary("Cos", Cos),
      Unary("Relu", Relu),
      Unary("Elu", Elu),
      Unary("Tanh", Tanh),
      Unary("Sigmoid", Sigmoid),
      Unary("Softplus", Softplus),
      {"LeakyRelu", {kMatrix}, [](X x) { return x[0] | LeakyRelu(0.2); }},
      {"LeakyReluWithSlopes", {kMatrix, {{19}}}, [](X x) { return LeakyRelu(x[0], x[1]); }},
      {"Cast", {kMatrix}, [](X x) { return Cast(Square(Cast(x[0], kF64)), x[0].dtype()); }},
      {"CastToBytes", {{{40}, -100, 400}}, [](X x) { return Cast(Cast(x[0], kU8), kF32); }, false},
      {"CheckFinite", {kMatrix}, [](X x) { return CheckFinite(x[0], "x") | Named("checked"); }},

      {"Reshape", {kImages}, [](X x) { return Reshape(x[0], {DimOf(x[0], 1) * 2, -1}); }},
      {"Flatten", {kImages}, [](X x) { return ExpandDims(Flatten(x[0]), -2); }},
      {"BroadcastTo", {{{3, 1}}}, [](X x) { return BroadcastTo(x[0], {2, DimOf(x[0], 0), 5}); }},
      {"Sum", {kImages}, [](X x) { return Sum(x[0]); }},
      {"SumOfTwoRuns", {kImages}, [](X x) { return Sum(x[0], {0, 2}); }},
      {"SumOfNothing", {{{0, 3}}}, [](X x) { return Sum(x[0], {0}); }},
      {"Mean", {kImages}, [](X x) { return Mean(x[0], {1, 2}, kKeepDims); }},
      {"Max", {kMatrix}, [](X x) { return Max(x[0], {-1}); }},
      {"Min", {kImages}, [](X x) { return Min(x[0], {0, 1}); }},
      {"Moments",
       {kImages},
       [](X x) {
         const auto [mean, variance] = Moments(x[0], {0, 2});
         return mean + variance;
       }},

      Product("MatMul", {3, 5}, {5, 4}, {}),
      Product("MatMulTransposingA", {5, 3}, {5, 4}, {true, false}),
      Product("MatMulTransposingB", {3, 5}, {4, 5}, {false, true}),
      Product("MatMulOfBatchesTransposingBoth", {2, 5, 3}, {2, 4, 5}, {true, true}),
      Convolution("Conv", {3, 3, 4, 2}, {}),
      Convolution("ConvStrided", {4, 4, 4, 3}, {.stride = 2}),
      Convolution("ConvValid", {2, 3, 4, 3}, {{3, 2}, kValid}),
      Convolution("ConvPadded", {3, 1, 4, 3}, {2, {false, 2, 0, 1, 3}}),
      Convolution("ConvDilated", {3, 2, 4, 3}, {.dilation = 2}),
      Convolution("ConvGrouped", {3, 3, 2, 6}, {.stride = 2}),
      Convolution("ConvDepthwiseValid", {2, 2, 1, 4}, {3, kValid}),

      {"Random",
       {kMatrix},
       [](X x) {
         const Output noise = RandomNormal(DimsOf(x[0]), 1, 2, x[0].dtype());
         return x[0] * noise + RandomUniform({19}, -1, 1, x[0].dtype());
       }},
      Collective("AllReduce", AllReduce),
      Collective("Broadcast",
                 [](Input x, const Membership& member) { return Broadcast(x, member, 1); }),
      {"StopGradient", {kMatrix}, [](X x) { return StopGradient(x[0]); }, false},
      {"CustomGradient",
       {kMatrix},
       [](X x) {
         return CustomGradient(StopGradient(Square(x[0])), x,
                               [x](Output g) { return std::vector{g * x[0] * 2}; });
       }},
      {"Variable", {kMatrix}, ThroughAVariable, false},
  };
}

}  // namespace belfry
