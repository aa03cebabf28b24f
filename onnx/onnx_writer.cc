#include "belfry/onnx/onnx_writer.h"

#include <limits>
#include <stdexcept>

#include "belfry/formats/elements.h"
#include "belfry/onnx/operators.h"
#include "belfry/proto/onnx.pb.h"

namespace belfry::internal {
namespace {

void Write(const AttrValue& value, onnx::AttributeProto& out) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    out.set_type(onnx::AttributeProto::INT);
    out.set_i(*integer);
  } else if (const auto* number = std::get_if<double>(&value)) {
    out.set_type(onnx::AttributeProto::FLOAT);
    out.set_f(static_cast<float>(*number));
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    out.set_type(onnx::AttributeProto::STRING);
    out.set_s(*text);
  } else {
    out.set_type(onnx::AttributeProto::INTS);
    for (const int64_t each : std::get<Integers>(value)) out.add_ints(each);
  }
}

}  // namespace

OnnxWriter::OnnxWriter(const GraphData& graph, onnx::GraphProto& network, std::set<Name> reserved)
    : graph_(graph), network_(network), reserved_(std::move(reserved)) {}

OnnxWriter OnnxWriter::Nested(const GraphData& body, onnx::GraphProto* network) {
  OnnxWriter nested(body, network != nullptr ? *network : network_, reserved_);
  nested.prefix_ = nested.stem_ = NewName() + "/";
  return nested;
}

void OnnxWriter::Describe(const std::string& name, const TensorType& type,
                          onnx::ValueInfoProto& port) {
  port.set_name(name);
  onnx::TypeProto::Tensor& array = *port.mutable_type()->mutable_tensor_type();
  array.set_elem_type(static_cast<int32_t>(OnnxCodeOf(type.dtype)));
  onnx::TensorShapeProto& shape = *array.mutable_shape();
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    onnx::TensorShapeProto::Dimension& size = *shape.add_dim();
    type.shape[axis] == kAny ? size.set_dim_param(absl::StrCat(name, "_", axis))
                             : size.set_dim_value(type.shape[axis]);
  }
}

OnnxWriter::Name OnnxWriter::NewName() {
  while (true) {
    Name name = absl::StrCat(stem_, ":", count_++);
    if (!reserved_.contains(name)) return name;
  }
}

OnnxWriter::Name OnnxWriter::Add(std::string_view op, const std::vector<Name>& inputs,
                                 const Attrs& attrs, int results) {
  if (importing::FindOperator(op) == nullptr)
    throw std::logic_error(absl::StrCat("ONNX's ", op, " is written, but could not be read again"));
  onnx::NodeProto& node = *network_.add_node();
  node.set_op_type(op);
  for (const Name& input : inputs) node.add_input(input);
  for (int i = 0; i < results; ++i) node.add_output(NewName());
  node.set_name(node.output(0));
  for (const auto& [name, value] : attrs.entries()) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    Write(value, attribute);
  }
  return node.output(results - 1);
}

OnnxWriter::Name OnnxWriter::Constant(const Tensor& value) {
  onnx::TensorProto& array = *network_.add_initializer();
  array.set_name(NewName());
  array.set_data_type(static_cast<int32_t>(OnnxCodeOf(value.dtype())));
  for (const int64_t size : value.shape()) array.add_dims(size);
  array.set_raw_data(BytesOf(value));
  return array.name();
}

OnnxWriter::Name OnnxWriter::SaturatingCast(Name x, DType from, DType to) {
  if (from == to) return x;
  if (IsFloat(to) || (!IsFloat(from) && SizeOf(from) < SizeOf(to))) return Cast(x, to);
  const DType wide = to == kU8 ? kI32 : to;  // ONNX Runtime chooses among few dtypes.
  if (IsFloat(from)) x = Add("Where", {Add("Equal", {x, x}), x, Constant(Tensor::Scalar(0, from))});
  Name result = Cast(x, wide);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const auto& [how, end] :
       {std::pair{"LessOrEqual", -kInfinity}, {"GreaterOrEqual", kInfinity}}) {
    const Tensor bound = Tensor::Scalar(end, to);
    result = Add("Where",
                 {Add(how, {x, Constant(bound.Cast(from))}), Constant(bound.Cast(wide)), result});
  }
  return wide == to ? result : Cast(result, to);
}

onnx::NodeProto* OnnxWriter::LatestIfMaking(const Name& name) const {
  if (network_.node().empty()) return nullptr;
  onnx::NodeProto* const latest = network_.mutable_node(network_.node_size() - 1);
  return latest->output(latest->output_size() - 1) == name ? latest : nullptr;
}

OnnxWriter::Layout OnnxWriter::LayoutOf(int id) const {
  const bool is_image = graph_.node(id).type.shape.rank() == 4;
  return is_image && names_.contains({id, Layout::kChannelsFirst}) ? Layout::kChannelsFirst
                                                                   : Layout::kPlain;
}

int64_t OnnxWriter::AxisIn(Layout layout, int64_t axis) {
  constexpr int64_t kChannelsFirst[] = {0, 2, 3, 1};
  return layout == Layout::kPlain ? axis : kChannelsFirst[axis];
}

OnnxWriter::Name OnnxWriter::Value(int id, Layout layout) {
  if (const auto found = names_.find({id, layout}); found != names_.end()) return found->second;
  const Node& node = graph_.node(id);
  Name name;
  if (layout == Layout::kChannelsFirst) {
    name = ToChannelsFirst(id);
  } else if (node.op->kind == OpKind::kConstant) {
    name = Constant(node.attrs.tensor("value"));
  } else {
    name = Add("Transpose", {names_.at({id, Layout::kChannelsFirst})},
               {{"perm", Integers{0, 2, 3, 1}}});
  }
  return names_[{id, layout}] = name;
}

OnnxWriter::Name OnnxWriter::ToChannelsFirst(int id) {
  const Node& node = graph_.node(id);
  const Shape& shape = node.type.shape;
  if (shape.rank() == 0) return Value(id);
  if (node.op->kind == OpKind::kConstant && shape.num_elements() == shape[-1]) {
    return Constant(node.attrs.tensor("value").Reshaped({1, shape[-1], 1, 1}));
  }
  Name image = Value(id);
  for (int rank = shape.rank(); rank < 4; ++rank)
    image = Add("Unsqueeze", {image, Constant(Integers{0})});
  return Add("Transpose", {image}, {{"perm", Integers{0, 3, 1, 2}}});
}

OnnxWriter::Name OnnxWriter::Size(int id, int axis) {
  if (const int64_t size = graph_.node(id).type.shape[axis]; size != kAny)
    return Constant(Integers{size});
  const Layout layout = LayoutOf(id);
  const int64_t start = AxisIn(layout, axis);
  return Add("Shape", {Value(id, layout)}, {{"start", start}, {"end", start + 1}});
}

OnnxWriter::Name OnnxWriter::Dims(const Node& node) {
  const Integers& sizes = node.attrs.integers("dims");
  if (std::ssize(node.inputs) == node.num_data_inputs()) return Constant(sizes);
  std::vector<Name> parts;
  auto source = node.inputs.begin() + node.num_data_inputs();
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t axis = node.attrs.integers("dim_axes")[i];
    const int64_t factor = node.attrs.integers("dim_factors")[i];
    Name size = axis < 0 ? Constant(Integers{sizes[i]}) : Size(*source++, static_cast<int>(axis));
    if (axis >= 0 && factor != 1) size = Add("Mul", {size, Constant(Integers{factor})});
    if (axis >= 0 && sizes[i] != 0) size = Add("Add", {size, Constant(Integers{sizes[i]})});
    parts.push_back(size);
  }
  return Add("Concat", parts, {{"axis", int64_t{0}}});
}

}  // namespace belfry::internal
