// The ONNX model that a graph's nodes are being translated into.
#ifndef BELFRY_ONNX_ONNX_WRITER_H_
#define BELFRY_ONNX_ONNX_WRITER_H_

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/graph/graph_data.h"
#include "belfry/onnx/onnx_file.h"

namespace belfry::internal {

namespace onnx {
class GraphProto;
class NodeProto;
class ValueInfoProto;
}  // namespace onnx

// Values are known by their ONNX names. Convolutions want channels first, so a node's value is kept
// in whichever layout made it, and transposed only when the other is asked for.
class OnnxWriter {
 public:
  using Name = std::string;
  enum class Layout { kPlain, kChannelsFirst };

  // `reserved` are the names of the inputs and outputs.
  OnnxWriter(const GraphData& graph, onnx::GraphProto& network, std::set<Name> reserved);

  // For a graph that stands for the current node, within that network or else this one's.
  OnnxWriter Nested(const GraphData& body, onnx::GraphProto* network = nullptr);

  static void Describe(const std::string& name, const TensorType& type, onnx::ValueInfoProto& port);

  const GraphData& graph() const { return graph_; }
  // New values are named after it.
  void BeginNode(const Node& node) { stem_ = prefix_ + node.name; }

  // Gives the last of the operator's `results`. Attributes cannot be tensors.
  Name Add(std::string_view op, const std::vector<Name>& inputs, const Attrs& attrs = {},
           int results = 1);
  Name NewName();
  Name Constant(const Tensor& value);
  Name Constant(const Integers& values) {
    return Constant(Tensor::Of({std::ssize(values)}, values));
  }
  Name Cast(const Name& x, DType dtype) { return Add("Cast", {x}, {{"to", OnnxCodeOf(dtype)}}); }
  // As Belfry's Cast: ONNX's wraps around, or is undefined, outside the range of `to`.
  Name SaturatingCast(Name x, DType from, DType to);
  // Narrow integers are computed as i64, so that their results can saturate.
  static DType ComputedIn(DType dtype) { return IsFloat(dtype) ? dtype : kI64; }
  // The operator that was added last, if it makes `name`.
  onnx::NodeProto* LatestIfMaking(const Name& name) const;

  void Define(int id, Name name, Layout layout) { names_[{id, layout}] = std::move(name); }
  // A value of lower rank is given channels first in a shape that broadcasts likewise.
  Name Value(int id, Layout layout = Layout::kPlain);
  // The layout in which it is at hand.
  Layout LayoutOf(int id) const;
  static int64_t AxisIn(Layout layout, int64_t axis);

  // As i64[1].
  Name Size(int id, int axis);
  // The Dims of a node, as i64[rank].
  Name Dims(const Node& node);

 private:
  Name ToChannelsFirst(int id);

  const GraphData& graph_;
  onnx::GraphProto& network_;
  std::set<Name> reserved_;
  std::map<std::pair<int, Layout>, Name> names_;
  std::string prefix_;
  std::string stem_;
  int64_t count_ = 0;
};

// The families of ops. Each defines the node's value, or says in an Unimplemented error why not.
// The first two give false for an op of another family.
bool TranslateElementwise(int id, OnnxWriter& writer);
absl::StatusOr<bool> TranslateWindowed(int id, OnnxWriter& writer);
absl::Status TranslateArrayOp(int id, OnnxWriter& writer);
absl::Status TranslateComposite(int id, OnnxWriter& writer);
// Of any family.
absl::Status TranslateOp(int id, OnnxWriter& writer);

}  // namespace belfry::internal

#endif  // BELFRY_ONNX_ONNX_WRITER_H_
