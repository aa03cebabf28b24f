#include "belfry/serving/affine_folding.h"

#include <algorithm>

namespace belfry::internal {
namespace {

// y = x * scale + shift, by channel of the product.
class AffineMap {
 public:
  explicit AffineMap(int64_t channels) : scale_(channels, 1), shift_(channels) {}

  // Each operand repeats over the channels.
  void Shift(const Tensor& by, double sign) {
    for (size_t c = 0; c < shift_.size(); ++c) shift_[c] += sign * by.At(c % by.num_elements());
    shifts_ = true;
  }

  void Scale(const Tensor& by) {
    for (size_t c = 0; c < scale_.size(); ++c) {
      const double factor = by.At(c % by.num_elements());
      scale_[c] *= factor;
      shift_[c] *= factor;
    }
  }

  std::optional<Tensor> Bias() const {
    if (!shifts_) return std::nullopt;
    return Tensor::Of({std::ssize(shift_)}, shift_).Cast(kF32);
  }

  // A transposed convolution's channels are the `in` of its filter [rows, columns, in, out].
  Tensor Scaled(const Tensor& weights, bool is_transposed) const {
    Tensor scaled = weights.Clone();
    const std::span<float> values = scaled.values<float>();
    const int64_t out = weights.shape()[-1];
    const int64_t in = weights.shape()[-2];
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t channel =
          is_transposed ? i % out / (out * in / std::ssize(scale_)) * in + i / out % in : i % out;
      values[i] = static_cast<float>(values[i] * scale_[channel]);
    }
    return scaled;
  }

 private:
  std::vector<double> scale_;
  std::vector<double> shift_;
  bool shifts_ = false;
};

bool IsFoldable(const FoldingContext& context, const Node& node) {
  const std::string& op = node.op->name;
  const bool is_dense =
      op == "MatMul" && node.type.shape.rank() == 2 && node.attrs.integer("transpose_b") == 0;
  return (is_dense || op == "Conv2D" || op == "Conv2DInputGrad") && node.type.dtype == kF32 &&
         node.type.shape[-1] > 0 && context.constants.contains(node.inputs[1]);
}

// Adds the node, which reads `x`, to the map if it is affine along the last axis.
bool Absorb(const FoldingContext& context, const Node& node, int x, AffineMap& map) {
  const std::string& op = node.op->name;
  const bool commutes = op == "Add" || op == "Mul";
  if (!commutes && ((op != "Sub" && op != "ScaledDifference") || node.inputs[0] != x)) return false;
  const Shape& shape = context.graph.node(x).type.shape;
  std::vector<const Tensor*> operands;
  for (const int input : node.inputs) {
    if (input == x) continue;
    const auto found = context.constants.find(input);
    if (found == context.constants.end()) return false;
    const Tensor& operand = found->second;
    const int64_t count = operand.num_elements();
    const bool is_row = count == 1 || (count == shape[-1] && count == operand.shape()[-1]);
    if (!is_row || operand.shape().rank() > shape.rank()) return false;
    operands.push_back(&operand);
  }
  if (operands.size() + 1 != node.inputs.size()) return false;
  if (op != "Mul") map.Shift(*operands.front(), op == "Add" ? 1 : -1);
  if (op == "Mul" || op == "ScaledDifference") map.Scale(*operands.back());
  return true;
}

}  // namespace

std::optional<FoldedProduct> FoldIntoProduct(const FoldingContext& context, int product) {
  const Node& first = context.graph.node(product);
  if (!IsFoldable(context, first)) return std::nullopt;
  const int64_t channels = first.type.shape[-1];
  AffineMap map(channels);
  FoldedProduct folded;
  for (int x = product; context.sole_readers[x] >= 0; x = context.sole_readers[x]) {
    const Node& next = context.graph.node(context.sole_readers[x]);
    if (next.op->kind == OpKind::kView) {
      // A reshape keeps each channel in one column if its rows divide the product's.
      const Shape& shape = next.type.shape;
      if (shape.rank() == 0 || shape[-1] < 1 || channels % shape[-1] != 0) break;
    } else if (Absorb(context, next, x, map)) {
      folded.absorbed[context.sole_readers[x]] = x;
    } else {
      break;
    }
  }
  if (folded.absorbed.empty()) return std::nullopt;
  folded.weights =
      map.Scaled(context.constants.at(first.inputs[1]), first.op->name == "Conv2DInputGrad");
  folded.bias = map.Bias();
  return folded;
}

}  // namespace belfry::internal
