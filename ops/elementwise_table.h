// The formula of every elementwise op, written once for all backends and the fuser.
#ifndef BELFRY_OPS_ELEMENTWISE_TABLE_H_
#define BELFRY_OPS_ELEMENTWISE_TABLE_H_

#include <cstdint>
#include <optional>
#include <string_view>

// X(name, inputs, whether integers are allowed, formula of the inputs a, b and c).
//
// A backend expands a formula with its own number type, for which it supplies the arithmetic and
// comparison operators, K (a constant), If, Abs, Sqrt, Exp, Expm1, Log, Log1p, Tanh, Sin, Cos, Pow,
// Floor, Round (ties to even), Erf, Atan2, Mod and FloorDiv. Except in comparisons, a NaN in `a`
// stays a NaN.
// clang-format off
#define BELFRY_ELEMENTWISE_OPS(X)                                                         \
  X(BroadcastTo,      1, true,  a)                                                        \
  X(Add,              2, true,  a + b)                                                    \
  X(Sub,              2, true,  a - b)                                                    \
  X(Mul,              2, true,  a * b)                                                    \
  X(Div,              2, false, a / b)                                                    \
  X(Neg,              1, true,  K(-1) * a)                                                \
  X(Abs,              1, true,  Abs(a))                                                   \
  X(Sign,             1, true,  If(a > K(0), K(1), If(a < K(0), K(-1), a)))               \
  X(Square,           1, true,  a * a)                                                    \
  X(Sqrt,             1, false, Sqrt(a))                                                  \
  X(Rsqrt,            1, false, K(1) / Sqrt(a))                                           \
  X(Exp,              1, false, Exp(a))                                                   \
  X(Log,              1, false, Log(a))                                                   \
  X(Pow,              2, false, Pow(a, b))                                                \
  X(Sin,              1, false, Sin(a))                                                   \
  X(Cos,              1, false, Cos(a))                                                   \
  X(Floor,            1, false, Floor(a))                                                 \
  X(Round,            1, false, Round(a))                                                 \
  X(Maximum,          2, true,  If(a < b, b, If(b == b, a, b)))                           \
  X(Minimum,          2, true,  If(a > b, b, If(b == b, a, b)))                           \
  X(Equal,            2, true,  If(a == b, K(1), K(0)))                                   \
  X(Less,             2, true,  If(a < b, K(1), K(0)))                                    \
  X(LessEqual,        2, true,  If(a <= b, K(1), K(0)))                                   \
  X(Select,           3, true,  If(a == K(0), c, b))                                      \
  X(Tanh,             1, false, Tanh(a))                                                  \
  X(Sigmoid,          1, false, K(1) / (K(1) + Exp(K(0) - a)))                            \
  X(Softplus,         1, false, If(a > K(0), a, K(0)) + Log1p(Exp(K(0) - Abs(a))))        \
  X(Elu,              1, false, If(a < K(0), Expm1(a), a))                                \
  X(Relu,             1, false, If(a < K(0), K(0), a))                                    \
  X(ReluGrad,         2, false, If(b > K(0), a, K(0)))                                    \
  X(LeakyRelu,        2, false, If(a > K(0), a, a * b))                                   \
  X(LeakyReluGrad,    3, false, If(b > K(0), a, a * c))                                   \
  X(ScaledDifference, 3, false, (a - b) * c)                                              \
  X(SquaredDeviation, 2, false, (a - b) * (a - b))                                        \
  X(Erf,              1, false, Erf(a))                                                   \
  X(Log1p,            1, false, Log1p(a))                                                 \
  X(Expm1,            1, false, Expm1(a))                                                 \
  X(Atan2,            2, false, Atan2(a, b))                                              \
  X(Mod,              2, true,  Mod(a, b))                                                \
  X(FloorDiv,         2, true,  FloorDiv(a, b))
// clang-format on

namespace belfry::internal {

enum class Elementwise : uint8_t {
#define BELFRY_ENUMERATOR(name, inputs, integers, formula) k##name,
  BELFRY_ELEMENTWISE_OPS(BELFRY_ENUMERATOR)
#undef BELFRY_ENUMERATOR
};

struct ElementwiseInfo {
  std::string_view name;
  int inputs;
  bool takes_integers;
};

// The rows from Erf on have kOwnOpPrefix.
inline constexpr ElementwiseInfo kElementwiseInfo[] = {
#define BELFRY_INFO(name, inputs, integers, formula) \
  {Elementwise::k##name < Elementwise::kErf ? #name : "belfry." #name, inputs, integers},
    BELFRY_ELEMENTWISE_OPS(BELFRY_INFO)
#undef BELFRY_INFO
};

constexpr const ElementwiseInfo& InfoOf(Elementwise op) {
  return kElementwiseInfo[static_cast<int>(op)];
}

constexpr std::optional<Elementwise> FindElementwise(std::string_view op_name) {
  for (const ElementwiseInfo& info : kElementwiseInfo) {
    if (info.name == op_name) return static_cast<Elementwise>(&info - kElementwiseInfo);
  }
  return std::nullopt;
}

// The ops that reduce their input to their output's shape, which broadcasts to the input's.
enum class Reduction : uint8_t { kSum, kMax };

constexpr std::optional<Reduction> FindReduction(std::string_view op_name) {
  if (op_name == "Sum") return Reduction::kSum;
  if (op_name == "Max") return Reduction::kMax;
  return std::nullopt;
}

}  // namespace belfry::internal

#endif  // BELFRY_OPS_ELEMENTWISE_TABLE_H_
