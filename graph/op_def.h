// What the graph knows of a kind of op: its inputs, its shape rule and its gradient.
#ifndef BELFRY_GRAPH_OP_DEF_H_
#define BELFRY_GRAPH_OP_DEF_H_

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/graph/attrs.h"
#include "belfry/graph/graph.h"

namespace belfry {
namespace internal {
struct Composite;
}  // namespace internal

// A shape rule runs when the node is built or loaded, where sizes may be kAny, and again with all
// sizes known when a run is planned. It must refuse whatever its kernels cannot take.
struct ShapeContext {
  std::span<const TensorType> inputs;
  const Attrs& attrs;

  const Shape& shape(int input) const { return inputs[input].shape; }
  DType dtype(int input) const { return inputs[input].dtype; }
};

// A gradient rule is asked once for each input that needs a gradient. It builds that from ordinary
// ops, or returns an empty Output if the input has none.
struct GradientContext {
  std::span<const Output> inputs;
  const Attrs& attrs;
  Output output;
  Output gradient;  // Of the cost with respect to `output`.
  int input = 0;    // Which one is asked for.
  // Whether zeros in `gradient` may stand for elements that a Select or its like left out. They
  // must give zeros, whatever the inputs hold there.
  bool is_masked = false;
};

enum class OpKind {
  kPure,
  kChecked,  // Pure, but its kernel may refuse its data. Runs before any variable is written.
  // The rest are for Belfry's own ops.
  kView,    // Has the bytes of its first input.
  kRandom,  // Never merged or folded.
  kCollective,
  kPlaceholder,
  kConstant,
  kRead,
  kAssign,
  kGroup,
};

// Whether the gradients that an op's rule gives are masked.
enum class GradientMask {
  kInherited,  // If the gradient that it is given is.
  kAlways,     // It chooses among its inputs.
  kNever,      // It mixes many elements.
};

// An op has one output, or none. An OpDef must outlive the graphs that use it.
struct OpDef {
  static constexpr int kVariadic = -1;

  std::string name;
  int inputs = 1;
  // Whether any number of further inputs follow, of which only the shapes matter.
  bool shape_inputs = false;
  std::vector<std::pair<std::string, AttrKind>> attrs;
  OpKind kind = OpKind::kPure;
  std::function<absl::StatusOr<TensorType>(const ShapeContext&)> infer;
  // Without one, differentiating through the op is an error.
  std::function<Output(const GradientContext&)> gradient;
  // In its place, a rule that gives the gradients of all inputs at once.
  std::function<std::vector<Output>(const GradientContext&)> gradients;
  GradientMask gradient_mask = GradientMask::kInherited;
  // For an op whose results are mostly zeros: turns those that are terms of one gradient into fewer
  // terms with the same sum.
  std::function<std::vector<Output>(std::span<const Output>)> merge_terms;
  // The values of attributes that a node, built or stored, does not give.
  Attrs defaults;
  // Whether its kernel does more than compute its result, so that none is merged or folded.
  bool has_effects = false;
  std::shared_ptr<const internal::Composite> composite;  // Only of Belfry's own ops.
};

// Belfry's ops that are newer than 1.0.0 begin with it, so that they take no name of a user's.
inline constexpr std::string_view kOwnOpPrefix = "belfry.";

// The gradient rule of an op through which no gradient flows.
inline Output NoGradient(const GradientContext& /*context*/) { return {}; }

// The ops that a stored graph may name.
using OpTable = std::map<std::string, const OpDef*, std::less<>>;

}  // namespace belfry

#endif  // BELFRY_GRAPH_OP_DEF_H_
