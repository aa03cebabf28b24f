// Functions of single elements, products, and what runs along an axis.
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/einsum.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/softmax_ops.h"
#include "belfry/tests/ops/op_table.h"

namespace belfry {
namespace {

using X = const Arguments&;

const Argument kMatrix{{3, 7}};
const Argument kBlock{{3, 5, 7}};
const Argument kWide{{5, 9}, -7, 7};
const Argument kWithinOne{{3, 7}, -0.9, 0.9};
const Argument kPositive{{3, 7}, 1.1, 9};
const Argument kWhole{{3, 7}, -50, 50, true};
const Argument kDivisors{{3, 7}, 1, 8, true};
const Argument kTruths{{5, 3}, -1, 2, true};

OpRow Unary(std::string name, Output (*function)(Input), const Argument& argument = kWide) {
  return {
      std::move(name), {argument}, [function](X x) { return function(x[0]); }, !argument.integer};
}

OpRow Logical(std::string name, Output (*function)(Input, Input)) {
  return {
      std::move(name), {kTruths, kTruths}, [function](X x) { return function(x[0], x[1]); }, false};
}

OpRow Equation(std::string name, std::string equation, std::vector<Argument> arguments) {
  return {std::move(name), std::move(arguments),
          [equation = std::move(equation)](X x) { return Einsum(equation, x); }};
}

OpRow Product(std::string name, const Shape& a, const Shape& b) {
  return {std::move(name),
          {{.shape = a, .unknown_sizes = false}, {.shape = b, .unknown_sizes = false}},
          [](X x) { return MatMul(x[0], x[1]); }};
}

}  // namespace

std::vector<OpRow> FunctionRows() {
  return {
      Unary("Erf", Erf),
      Unary("Log1p", Log1p, {{3, 7}, -0.9, 4}),
      Unary("Expm1", Expm1, kMatrix),
      Unary("Log2", Log2, kPositive),
      Unary("Log10", Log10, kPositive),
      Unary("Tan", Tan, {{3, 7}, -1.2, 1.2}),
      Unary("Asin", Asin, kWithinOne),
      Unary("Acos", Acos, kWithinOne),
      Unary("Atan", Atan),
      Unary("Sinh", Sinh, kMatrix),
      Unary("Cosh", Cosh, kMatrix),
      Unary("Asinh", Asinh, kMatrix),
      Unary("Acosh", Acosh, kPositive),
      Unary("Atanh", Atanh, kWithinOne),
      Unary("Ceil", Ceil),
      Unary("Trunc", Trunc),
      Unary("Gelu", Gelu),
      Unary("GeluTanh", GeluTanh, {{5, 9}, -3, 3}),
      Unary("Silu", Silu),
      Unary("Mish", Mish),
      Unary("Relu6", Relu6, {{9, 15}, -1, 7}),
      Unary("HardSigmoid", HardSigmoid, {{9, 15}, -4, 4}),
      Unary("HardSwish", HardSwish, {{9, 15}, -4, 4}),
      {"Atan2", {kMatrix, {{7}}}, [](X x) { return Atan2(x[0], x[1]); }},
      {"Mod", {kWide, {{9}, 1, 3}}, [](X x) { return Mod(x[0], x[1]) + Mod(x[0], -x[1]) * 2; }},
      {"FloorDiv", {kWide, {{9}, 1, 3}}, [](X x) { return FloorDiv(x[0], x[1]); }},
      {"ModOfIntegers",
       {kWhole, kDivisors},
       [](X x) { return Mod(x[0], x[1]) + Mod(x[0], -x[1]) * 10; },
       false},
      {"FloorDivOfIntegers",
       {kWhole, kDivisors},
       [](X x) { return FloorDiv(x[0], x[1]) + FloorDiv(x[0], -x[1]) * 100; },
       false},
      {"IsNan", {kMatrix}, [](X x) { return IsNan(Sqrt(x[0])); }, false},
      {"IsFinite", {kMatrix}, [](X x) { return IsFinite(Log(x[0])); }, false},
      Unary("LogicalNot", LogicalNot, kTruths),
      Logical("LogicalAnd", LogicalAnd),
      Logical("LogicalOr", LogicalOr),
      Logical("LogicalXor", LogicalXor),

      {"Range",
       {kMatrix},
       [](X x) {
         return x[0] * Range(-1, 2.3, 0.5, x[0].dtype()) + Sum(Range(DimOf(x[0], 0), x[0].dtype()));
       }},
      {"CumSum",
       {kBlock},
       [](X x) { return CumSum(x[0], 0) + CumSum(x[0], -1, /*reverse=*/true) * 2; }},
      {"CumSumOfIntegers", {kWhole}, [](X x) { return CumSum(x[0], 1); }, false},
      {"Prod", {{{3, 5, 3}, -1.5, 1.5}}, [](X x) { return Prod(x[0], {0, 2}); }},
      {"LogSumExp", {kBlock}, [](X x) { return LogSumExp(x[0] * 3, {0, 2}); }},
      {"Any", {kTruths}, [](X x) { return Any(Maximum(x[0], 0), {1}); }, false},
      {"All", {kTruths}, [](X x) { return All(x[0], {1}, kKeepDims); }, false},
      {"SoftmaxOfRows", {kBlock}, [](X x) { return Softmax(x[0]) + LogSoftmax(x[0] * 2); }},

      Product("MatMulOfBroadcastBatches", {3, 1, 2, 5}, {2, 5, 3}),
      Product("MatMulByAMatrix", {3, 2, 5}, {5, 3}),
      Product("MatMulByAVector", {3, 2, 5}, {5}),
      Product("MatMulOfAVector", {5}, {3, 5, 2}),
      Equation("EinsumOfBatches", "bqd,bkd->bqk", {{{2, 3, 5}}, {{2, 4, 5}}}),
      Equation("EinsumOfThree", "...i,ij,j...->j...", {{{2, 3}}, {{3, 5}}, {{5, 1}}}),
      Equation("EinsumOfADiagonal", "bii,ca", {{{2, 3, 3}}, {{3, 2}}}),
  };
}

}  // namespace belfry
