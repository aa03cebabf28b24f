// A tensor of an ONNX graph while it is imported.
//
// It is transposed only on paper until an op needs its elements in some order. So the channels stay
// last from one convolution to the next, and a filter is stored as convolutions read it. Constants
// and sizes become nodes only if an op computes with them.
#ifndef BELFRY_ONNX_VALUE_H_
#define BELFRY_ONNX_VALUE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "belfry/ops/dims.h"

namespace belfry::internal::importing {

// Stored axis i is ONNX's axis order[i].
using Order = std::vector<int>;
Order PlainOrder(int rank);
Order ChannelsLast(int rank);

// Gives the node that stands for an initializer.
using WeightMaker =
    std::function<Output(const std::string& name, const Tensor& values, bool trainable)>;

class Value {
 public:
  Value() = default;  // An optional input that is absent.
  Value(const Output& plain) : Value(plain, PlainOrder(plain.rank())) {}
  Value(const Output& stored, Order order);
  static Value Constant(Tensor values);
  // `maker` must outlive it.
  static Value Weight(std::string name, Tensor values, const WeightMaker& maker);
  // Whole numbers, of which a feed may decide some.
  static Value OfSizes(TensorType type, Dims sizes);

  explicit operator bool() const { return stored_ || known_ || sizes_; }
  DType dtype() const { return type_.dtype; }
  int rank() const { return type_.shape.rank(); }
  Shape shape() const;
  // Equal sizes that come from one tensor compare equal, as far as that is easy to see.
  Dim dim(int axis) const;
  Dims dims() const;

  const Order& order() const { return order_; }
  int StoredAxis(int axis) const;
  Output As(const Order& order) const;
  Output Stored() const { return As(order_); }
  Output Plain() const { return As(PlainOrder(rank())); }
  // Axis i of the result is axis permutation[i] of this.
  Value Transposed(const Order& permutation) const;
  // Without those axes, which have the size 1.
  Value Squeezed(const std::vector<bool>& is_dropped) const;

  // Its elements, if they can be told now: those of a weight or of a small feed too.
  std::optional<Tensor> Known() const;
  bool is_known() const { return known_.has_value(); }
  // Whether it also has them in every run.
  bool is_constant() const { return known_ && !stored_ && !is_weight(); }
  bool is_computed() const { return static_cast<bool>(stored_); }
  Value KnownAs(Tensor values) const;
  // Its elements, if they are few and whole.
  std::optional<Dims> Sizes() const;

  // An initializer of one element is a constant, such as an exponent, unless it is a parameter.
  Value AsParameter() const;
  Value AsStatistic() const;  // Which does not train.
  // An initializer becomes a weight of its own: exporters store equal weights once.
  Value Renamed(std::string name) const;

 private:
  struct Initializer;
  bool is_weight() const {
    return initializer_ && (is_parameter_ || type_.shape.num_elements() > 1);
  }
  Output FromSizes() const;

  TensorType type_;  // As it is stored, like the elements.
  Order order_;
  Output stored_;
  std::optional<Tensor> known_;
  std::optional<Dims> sizes_;
  std::shared_ptr<Initializer> initializer_;
  bool is_parameter_ = false;
  bool trains_ = true;
};
using Values = std::vector<Value>;

inline constexpr int64_t kMaxSizes = 64;

// The same tensor, which if it is a Transpose is stored as that found it.
Value Untransposed(const Output& x);

Output InputOf(const Output& x, int64_t index);

bool AreSame(const Dim& a, const Dim& b);

// Operands that broadcast, in the order of the largest of them.
struct Aligned {
  explicit Aligned(const Values& operands);
  Order order;
  std::vector<Output> in;
};

}  // namespace belfry::internal::importing

#endif  // BELFRY_ONNX_VALUE_H_
