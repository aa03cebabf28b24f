#include "belfry/onnx/value.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "belfry/backends/reference/evaluate.h"
#include "belfry/graph/graph_data.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

// Which axis of what is stored in the order `from` each axis in the order `to` is.
Order Between(const Order& from, const Order& to) {
  Order axes;
  for (const int axis : to)
    axes.push_back(static_cast<int>(std::ranges::find(from, axis) - from.begin()));
  return axes;
}

bool MovesElements(const Shape& shape, Order axes) {
  std::erase_if(axes, [&](int axis) { return shape[axis] == 1; });
  return !std::ranges::is_sorted(axes);
}

Tensor Permuted(const Tensor& values, const Order& axes) {
  TensorType type{values.dtype(), {}};
  for (const int axis : axes) type.shape.Append(values.shape()[axis]);
  if (!MovesElements(values.shape(), axes)) return values.Reshaped(type.shape);
  absl::StatusOr<Tensor> result = reference::RunKernel(
      "Transpose", {values}, {{"order", Integers(axes.begin(), axes.end())}}, type);
  if (!result.ok()) throw std::bad_alloc();
  return *std::move(result);
}

Output Permuted(const Output& x, const Order& axes) {
  if (std::ranges::is_sorted(axes)) return x;
  if (MovesElements(x.shape(), axes)) return Transpose(x, axes);
  Dims dims;
  for (const int axis : axes) dims.push_back(DimOf(x, axis));
  return Reshape(x, dims);
}

// The size of an input of the source that `dim` is a copy of, if there is just one.
std::optional<Dim> Behind(const Dim& dim) {
  const Node& node = dim.source.node();
  const auto input = [&](int64_t index) { return InputOf(dim.source, index); };
  if (const AttrValue* const found = node.attrs.Find("dim_axes")) {
    const auto& axes = std::get<Integers>(*found);
    if (axes[dim.axis] < 0 || node.attrs.integers("dims")[dim.axis] != 0 ||
        node.attrs.integers("dim_factors")[dim.axis] != 1)
      return std::nullopt;
    const auto earlier = std::count_if(axes.begin(), axes.begin() + dim.axis,
                                       [](int64_t axis) { return axis >= 0; });
    return DimOf(input(node.num_data_inputs() + earlier), static_cast<int>(axes[dim.axis]));
  }
  if (node.op->name == "Transpose")
    return DimOf(input(0), static_cast<int>(node.attrs.integers("order")[dim.axis]));
  if (!FindElementwise(node.op->name)) return std::nullopt;
  Dims open;
  for (int i = 0; i < node.num_data_inputs(); ++i) {
    const int axis = dim.axis - dim.source.rank() + input(i).rank();
    if (axis >= 0 && input(i).shape()[axis] == kAny) open.push_back(DimOf(input(i), axis));
  }
  return open.size() == 1 ? std::optional(open[0]) : std::nullopt;
}

}  // namespace

Order PlainOrder(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order ChannelsLast(int rank) {
  Order order = PlainOrder(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Value Untransposed(const Output& x) {
  if (x.op() != "Transpose") return x;
  const Integers& order = x.node().attrs.integers("order");
  return Value(InputOf(x, 0)).Transposed({order.begin(), order.end()});
}

Output InputOf(const Output& x, int64_t index) { return {x.graph(), x.node().inputs[index]}; }

bool AreSame(const Dim& a, const Dim& b) {
  return a.size == b.size && a.source == b.source &&
         (!a.source || (a.axis == b.axis && a.factor == b.factor));
}

// Its node is made for its first use, with the axes in the order that this wants.
struct Value::Initializer {
  std::string name;
  const WeightMaker* maker;
  Output node;
  Order axes;
};

Value::Value(const Output& stored, Order order)
    : type_(stored.type()), order_(std::move(order)), stored_(stored) {}

Value Value::Constant(Tensor values) {
  Value value;
  value.type_ = values.type();
  value.order_ = PlainOrder(value.rank());
  value.known_ = std::move(values);
  return value;
}

Value Value::Weight(std::string name, Tensor values, const WeightMaker& maker) {
  Value value = Constant(std::move(values));
  if (IsFloat(value.dtype()))
    value.initializer_ = std::make_shared<Initializer>(std::move(name), &maker);
  return value;
}

Value Value::OfSizes(TensorType type, Dims sizes) {
  if (std::ranges::none_of(sizes, [](const Dim& size) { return static_cast<bool>(size.source); })) {
    Integers numbers;
    for (const Dim& size : sizes) numbers.push_back(size.size);
    return Constant(Tensor::Of(type.shape, numbers).Cast(type.dtype));
  }
  Value value;
  value.type_ = std::move(type);
  value.order_ = PlainOrder(value.rank());
  value.sizes_ = std::move(sizes);
  return value;
}

Shape Value::shape() const {
  Shape shape = type_.shape;
  for (int axis = 0; axis < rank(); ++axis) shape[order_[axis]] = type_.shape[axis];
  return shape;
}

int Value::StoredAxis(int axis) const { return Between(order_, {axis})[0]; }

Dim Value::dim(int axis) const {
  if (!stored_) return shape()[axis];
  Dim dim = DimOf(stored_, StoredAxis(axis));
  while (dim.source) {
    const std::optional<Dim> earlier = Behind(dim);
    if (!earlier) break;
    dim = *earlier;
  }
  return dim;
}

Dims Value::dims() const {
  Dims dims;
  for (int axis = 0; axis < rank(); ++axis) dims.push_back(dim(axis));
  return dims;
}

Output Value::FromSizes() const {
  std::vector<Output> elements;
  for (const Dim& size : *sizes_) {
    const Output offset = belfry::Constant(size.size, kI64);
    elements.push_back(
        size.source ? ElementCount({DimOf(size.source, size.axis)}, kI64) * size.factor + offset
                    : offset);
  }
  return Cast(Reshape(Stack(elements), Dims(type_.shape.begin(), type_.shape.end())), dtype());
}

Output Value::As(const Order& order) const {
  const Order axes = Between(order_, order);
  if (stored_ || sizes_) return Permuted(stored_ ? stored_ : FromSizes(), axes);
  if (!is_weight()) return belfry::Constant(Permuted(*known_, axes));
  Initializer& own = *initializer_;
  if (!own.node) {
    own.axes = axes;
    own.node = (*own.maker)(own.name, Permuted(*known_, axes), trains_);
  }
  return Permuted(own.node, Between(own.axes, axes));
}

Value Value::Transposed(const Order& permutation) const {
  Value result = *this;
  result.order_ = Between(permutation, order_);
  return result;
}

Value Value::Squeezed(const std::vector<bool>& is_dropped) const {
  Dims dims;
  Order order;
  for (const int axis : order_) {
    if (is_dropped[axis]) continue;
    dims.push_back(dim(axis));
    order.push_back(
        static_cast<int>(std::count(is_dropped.begin(), is_dropped.begin() + axis, false)));
  }
  return {Reshape(Stored(), dims), order};
}

std::optional<Tensor> Value::Known() const {
  if (!known_) return std::nullopt;
  return Permuted(*known_, Between(order_, PlainOrder(rank())));
}

Value Value::KnownAs(Tensor values) const {
  Value result = Plain();
  result.known_ = std::move(values);
  return result;
}

std::optional<Dims> Value::Sizes() const {
  if (sizes_) return std::ranges::is_sorted(order_) ? sizes_ : std::nullopt;
  if (!known_ || known_->num_elements() > kMaxSizes) return std::nullopt;
  const Tensor values = *Known();
  const Tensor whole = values.Cast(kI64);
  if (!whole.Cast(dtype()).SameBits(values)) return std::nullopt;
  return Dims(whole.values<int64_t>().begin(), whole.values<int64_t>().end());
}

Value Value::AsParameter() const {
  Value result = *this;
  result.is_parameter_ = true;
  return result;
}

Value Value::AsStatistic() const {
  Value result = *this;
  result.trains_ = false;
  return result;
}

Value Value::Renamed(std::string name) const {
  Value result = *this;
  if (initializer_)
    result.initializer_ = std::make_shared<Initializer>(std::move(name), initializer_->maker);
  return result;
}

Aligned::Aligned(const Values& operands) {
  const Value& largest = *std::ranges::max_element(operands, {}, [](const Value& x) {
    const Shape shape = x.shape();
    return std::tuple(x.rank(), x.is_computed(), -std::ranges::count(shape, 1),
                      !std::ranges::is_sorted(x.order()));
  });
  order = largest.order();
  for (const Value& x : operands) {
    if (x.rank() == largest.rank()) {
      in.push_back(x.As(order));
    } else if (x.rank() == 0 || std::ranges::is_sorted(order)) {
      in.push_back(x.Plain());
    } else {
      Dims dims = x.dims();
      dims.insert(dims.begin(), largest.rank() - x.rank(), 1);
      in.push_back(Value(Reshape(x.Plain(), dims)).As(order));
    }
  }
}

}  // namespace belfry::internal::importing
