// Matrix products.
#include "absl/strings/str_replace.h"
#include "belfry/onnx/operators.h"
#include "belfry/ops/einsum.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"

namespace belfry::internal::importing {
namespace {

// A transposition of the last two axes is left to the product.
std::pair<Output, bool> AsMatrices(const Value& x) {
  Order exchanged = PlainOrder(x.rank());
  if (x.rank() < 2) return {x.Plain(), false};
  std::iter_swap(exchanged.end() - 1, exchanged.end() - 2);
  const bool is_transposed = x.StoredAxis(x.rank() - 1) < x.StoredAxis(x.rank() - 2);
  return {is_transposed ? x.As(exchanged) : x.Plain(), is_transposed};
}

Output Multiply(const Value& a, const Value& b) {
  const auto [left, transpose_a] =
      b.rank() == 2 && a.rank() > 2 ? std::pair(a.Plain(), false) : AsMatrices(a);
  const auto [right, transpose_b] = AsMatrices(b);
  const int64_t depth = b.shape()[b.rank() > 1 ? -2 : -1];
  return MatMul(WithSize(left, transpose_a ? -2 : -1, depth), right, {transpose_a, transpose_b});
}

Values Product(Call& call) {
  if (Value attended = FusedAttention(call.In(0, 1), call.In(1, 1))) return {attended};
  return {Multiply(call.In(0), call.In(1))};
}

Values General(Call& call) {
  const auto operand = [&](size_t input, const char* flag) {
    const Value& x = call.In(input, 1);
    Order order = PlainOrder(x.rank());
    if (call.Flag(flag) && x.rank() > 1) std::iter_swap(order.end() - 1, order.end() - 2);
    return x.Transposed(order);
  };
  const Value a = operand(0, "transA");
  const auto scaled = [](const Output& x, double factor) { return factor == 1 ? x : x * factor; };
  const Output product = scaled(Multiply(a, operand(1, "transB")), call.Number("alpha", 1));
  const double beta = call.Number("beta", 1);
  return {call.Has(2) && beta != 0 ? product + scaled(call.In(2).AsParameter().Plain(), beta)
                                   : product};
}

Values Contracted(Call& call) {
  std::vector<Output> operands;
  for (size_t i = 0; i < call.inputs.size(); ++i) operands.push_back(call.Plain(i));
  return {Einsum(absl::StrReplaceAll(call.Text("equation"), {{" ", ""}}), operands)};
}

}  // namespace

Operators ProductOperators() {
  return {
      {.name = "MatMul", .import = Product, .since = 1}, {"Gemm", General}, {"Einsum", Contracted}};
}

}  // namespace belfry::internal::importing
