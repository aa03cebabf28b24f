#include "belfry/ops/composite.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/graph/autodiff.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/scopes.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal {
namespace {

constexpr char kResult[] = "result";
constexpr int kMaxOrder = 8;

absl::StatusOr<TensorType> InferComposite(const Composite& composite, const ShapeContext& c) {
  const Integers& path = c.attrs.integers(kResult);
  const int64_t order = std::ssize(path) - 1;
  if (order < 0 || order > kMaxOrder)
    return Invalid("it has derivatives up to the order ", kMaxOrder, ", not ", order);
  const int64_t own = std::ssize(c.inputs) - order;
  if (own < composite.inputs || own > composite.inputs + composite.optional_inputs)
    return Invalid("it takes ", composite.inputs, " inputs, not ", own);
  BELFRY_ASSIGN_OR_RETURN(const std::vector<TensorType> results,
                          composite.infer({c.inputs.first(own), c.attrs}));
  if (path[0] < 0 || path[0] >= std::ssize(results)) return Invalid("it has no result ", path[0]);
  for (const TensorType& result : results) BELFRY_RETURN_IF_ERROR(result.shape.Check());
  TensorType type = results[path[0]];
  for (int64_t level = 1; level <= order; ++level) {
    const int64_t seed = own + level - 1;
    if (!IsFloat(type.dtype) || c.inputs[seed].dtype != type.dtype ||
        !c.inputs[seed].shape.IsCompatibleWith(type.shape)) {
      return Invalid(c.inputs[seed], " is no gradient of ", type);
    }
    if (path[level] < 0 || path[level] >= seed) return Invalid("it has no input ", path[level]);
    type = c.inputs[path[level]];
  }
  return type;
}

Outputs Differentiate(const GradientContext& c) {
  const OpDef& op = *c.output.node().op;
  Outputs gradients;
  if (OrderOf(c.attrs) == 0 && op.composite->gradients)
    gradients = op.composite->gradients(c, ResultOf(c.attrs));
  Outputs inputs(c.inputs.begin(), c.inputs.end());
  inputs.push_back(c.gradient);
  for (size_t input = gradients.size(); input < c.inputs.size(); ++input) {
    Integers path = c.attrs.integers(kResult);
    path.push_back(static_cast<int64_t>(input));
    Attrs attrs = c.attrs;
    attrs.Set(kResult, std::move(path));
    gradients.push_back(IsFloat(inputs[input].dtype()) ? AddOp(op, inputs, attrs) : Output());
  }
  return gradients;
}

// By each of `inputs`, with zeros where none flows.
Outputs GradientsOf(const Output& y, const Output& seed, std::span<const Output> inputs) {
  std::vector<GradientTarget> targets;
  for (const Output& input : inputs) {
    targets.push_back({IsFloat(input.dtype()) ? std::vector{input.id()} : std::vector<int>()});
    targets.back().device = input.device();
  }
  Outputs gradients =
      Backpropagate(y, seed, targets, [](const Output& a, const Output& b) { return a + b; });
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i]) gradients[i] = ZerosLike(inputs[i]);
  }
  return gradients;
}

}  // namespace

OpDef CompositeOp(Composite composite) {
  const auto shared = std::make_shared<const Composite>(std::move(composite));
  OpDef op{.name = absl::StrCat(kOwnOpPrefix, shared->name),
           .inputs = OpDef::kVariadic,
           .attrs = shared->attrs,
           .infer = [shared](const ShapeContext& c) { return InferComposite(*shared, c); },
           .gradients = Differentiate,
           .defaults = {{kResult, Integers{0}}},
           .composite = shared};
  op.attrs.emplace_back(kResult, AttrKind::kIntegers);
  return op;
}

Output AddComposite(const OpDef& op, std::span<const Output> inputs, Attrs attrs, int result) {
  attrs.Set(kResult, Integers{result});
  return Emit(op, inputs, std::move(attrs));
}

Outputs AddResults(const OpDef& op, std::span<const Output> inputs, const Attrs& attrs, int count) {
  Outputs results;
  for (int i = 0; i < count; ++i) results.push_back(AddComposite(op, inputs, attrs, i));
  return results;
}

int OrderOf(const Attrs& attrs) { return static_cast<int>(attrs.integers(kResult).size()) - 1; }
int ResultOf(const Attrs& attrs) { return static_cast<int>(attrs.integers(kResult).back()); }

std::vector<int> Expansion::NodesFor(const std::vector<int>& wanted) const {
  std::vector<bool> is_needed(graph.num_nodes());
  for (const int id : wanted) is_needed[id] = true;
  std::vector<int> ids;
  for (int id = graph.num_nodes() - 1; id >= 0; --id) {
    if (!is_needed[id] || node(id).op->kind == OpKind::kPlaceholder) continue;
    ids.push_back(id);
    for (const int input : node(id).inputs) is_needed[input] = true;
  }
  std::ranges::reverse(ids);
  return ids;
}

absl::StatusOr<Expansion> Expand(const OpDef& op, const Attrs& attrs,
                                 std::span<const TensorType> inputs, SourceLine source) try {
  Expansion expansion;
  const GraphScope scope(expansion.graph);
  const SourceGuard at_node(source);
  Outputs given;
  for (const TensorType& type : inputs) given.push_back(Placeholder("in", type.dtype, type.shape));
  const Integers& path = attrs.integers(kResult);
  size_t used = given.size() - OrderOf(attrs);
  Outputs results = op.composite->body(std::span(given).first(used), attrs);
  for (size_t level = 0; level + 1 < path.size(); ++level, ++used) {
    results = GradientsOf(results[path[level]], given[used], std::span(given).first(used));
  }
  for (const Output& result : results) expansion.results.push_back(result.id());
  return expansion;
} catch (const GraphError& error) {
  return Invalid(error.what());
}

absl::Status CheckFloats(const ShapeContext& context) {
  for (const TensorType& input : context.inputs) {
    if (!IsFloat(input.dtype)) return Invalid("it takes floats, not ", input.dtype, "; use Cast");
    if (input.dtype != context.dtype(0))
      return Invalid("the dtypes ", context.dtype(0), " and ", input.dtype, " differ; use Cast");
  }
  return absl::OkStatus();
}

absl::Status CheckShape(const ShapeContext& context, int input, const Shape& shape,
                        std::string_view what) {
  if (context.shape(input).IsCompatibleWith(shape)) return absl::OkStatus();
  return Invalid(what, " must be ", shape, ", not ", context.shape(input));
}

}  // namespace belfry::internal
