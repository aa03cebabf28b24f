// Ops that are defined by a body of simpler ones. The body is built when a run is planned, so it
// may depend on every size, and it takes the node's place unless the backend has a kernel for the
// op.
//
// A composite may have several results. A node is still one value: its attribute "result" is
// {r} for the result r, and {r, i} for the gradient of that by input i, whose own gradient is one
// more input; and so on for higher derivatives. Nodes that differ only in the last number are
// planned as one.
#ifndef BELFRY_OPS_COMPOSITE_H_
#define BELFRY_OPS_COMPOSITE_H_

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "belfry/graph/builder.h"
#include "belfry/graph/graph_data.h"

namespace belfry::internal {

using Outputs = std::vector<Output>;
using ResultTypes = absl::StatusOr<std::vector<TensorType>>;

struct Composite {
  std::string name;  // Without kOwnOpPrefix.
  int inputs = 1;
  int optional_inputs = 0;
  std::vector<std::pair<std::string, AttrKind>> attrs;
  std::function<ResultTypes(const ShapeContext&)> infer;
  // Export to ONNX calls it with sizes that may be kAny, unless onnx/ translates the op itself.
  std::function<Outputs(std::span<const Output> inputs, const Attrs&)> body;
  // Gives the gradients of the leading inputs, if it knows a better way than through the body.
  std::function<Outputs(const GradientContext&, int result)> gradients;
  // Whether its body computes values again on purpose, so that they need not be kept.
  bool recomputes = false;
  // Whether its kernels take u8 inputs beside those of f32.
  bool takes_bytes = false;
};

OpDef CompositeOp(Composite composite);

Output AddComposite(const OpDef& op, std::span<const Output> inputs, Attrs attrs = {},
                    int result = 0);
// The first `count` results.
Outputs AddResults(const OpDef& op, std::span<const Output> inputs, const Attrs& attrs, int count);

// 0 for a result itself, 1 for its gradient, and so on.
int OrderOf(const Attrs& attrs);
// Which of its expansion's results a node is.
int ResultOf(const Attrs& attrs);

// A node's body, as a graph of its own whose first nodes are placeholders for the node's inputs.
struct Expansion {
  Graph graph;
  std::vector<int> results;  // Of the node and its siblings.

  const Node& node(int id) const { return graph.data().node(id); }
  // The nodes that `wanted` depend on, with them and without the placeholders, in their order.
  std::vector<int> NodesFor(const std::vector<int>& wanted) const;
};
absl::StatusOr<Expansion> Expand(const OpDef& op, const Attrs& attrs,
                                 std::span<const TensorType> inputs, SourceLine source = {});

// For shape rules: that all inputs are floats of one dtype.
absl::Status CheckFloats(const ShapeContext& context);
// That the input could have the shape.
absl::Status CheckShape(const ShapeContext& context, int input, const Shape& shape,
                        std::string_view what);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_COMPOSITE_H_
