#include "belfry/onnx/folding.h"

#include <algorithm>

#include "belfry/backends/reference/evaluate.h"
#include "belfry/graph/scopes.h"
#include "belfry/ops/composite.h"

namespace belfry::internal::importing {
namespace {

constexpr int64_t kMaxFoldedElements = 1 << 14;

std::optional<Values> ComputeSizes(const Operator& op, const Call& call) {
  if (op.on_sizes == nullptr || call.inputs.size() != 2) return std::nullopt;
  const Value& a = call.In(0);
  const Value& b = call.In(1);
  const std::optional<Dims> left = a.Sizes();
  const std::optional<Dims> right = b.Sizes();
  const bool divides = op.name == "Div" || op.name == "Mod";
  if (!left || !right || a.dtype() != b.dtype() || a.dtype() == kU8 ||
      std::max(a.rank(), b.rank()) > 1 || (divides && IsFloat(a.dtype())))
    return std::nullopt;
  const size_t count = left->size() == 1 ? right->size() : left->size();
  if (right->size() != count && right->size() != 1) return std::nullopt;
  Dims results;
  for (size_t i = 0; i < count; ++i) {
    const std::optional<Dim> result =
        op.on_sizes((*left)[i % left->size()], (*right)[i % right->size()]);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  const bool compares =
      op.name == "Equal" || op.name.starts_with("Less") || op.name.starts_with("Greater");
  return Values{Value::OfSizes(
      {compares ? kU8 : a.dtype(), a.rank() + b.rank() > 0 ? Shape{std::ssize(results)} : Shape()},
      results)};
}

}  // namespace

std::optional<std::vector<Tensor>> Folder::Compute(const Operator& op, Call& call, Values inputs) {
  Expansion body;
  const GraphScope scope(body.graph);
  std::swap(call.inputs, inputs);
  const Values results = op.import(call);
  std::swap(call.inputs, inputs);
  for (const Value& result : results) body.results.push_back(result.Plain().id());
  for (const Node& node : body.graph.data().nodes()) {
    const int64_t elements = node.type.shape.num_elements();
    if (node.op->kind == OpKind::kRandom || elements > kMaxFoldedElements ||
        elements > elements_left_)
      return std::nullopt;
    // A product may take much more work than it has elements.
    const bool multiplies = node.op->gradient_mask == GradientMask::kNever ||
                            node.op->name == "MaxPool" || node.op->name == "belfry.Recurrence";
    if (multiplies && elements > kMaxSizes) return std::nullopt;
    elements_left_ -= elements;
  }
  return OrFail(reference::ComputeBody(body, {}, body.results));
}

// Each size is replaced by its place in a list, and the operator rearranges those numbers.
std::optional<Values> Folder::MoveSizes(const Operator& op, Call& call) {
  if (op.moves == 0) return std::nullopt;
  Dims list;
  Values inputs = call.inputs;
  DType dtype = kI64;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    if (op.moves != Operator::kAll && (i >= 32 || (op.moves >> i & 1) == 0)) {
      if (!inputs[i].is_constant()) return std::nullopt;
      continue;
    }
    const std::optional<Dims> sizes = inputs[i].Sizes();
    if (!sizes || (!inputs[i].is_constant() && inputs[i].is_known())) return std::nullopt;
    dtype = inputs[i].dtype();
    Tensor places(kI64, inputs[i].shape());
    for (size_t at = 0; at < sizes->size(); ++at)
      places.values<int64_t>()[at] = static_cast<int64_t>(list.size() + at);
    list.insert(list.end(), sizes->begin(), sizes->end());
    inputs[i] = Value::Constant(places);
  }
  const std::optional<std::vector<Tensor>> moved = Compute(op, call, inputs);
  if (!moved) return std::nullopt;
  Values results;
  for (const Tensor& places : *moved) {
    Dims sizes;
    for (const int64_t place : places.values<int64_t>()) sizes.push_back(list.at(place));
    results.push_back(Value::OfSizes({dtype, places.shape()}, sizes));
  }
  return results;
}

Values Folder::Import(const Operator& op, Call& call) {
  if (op.folded_inputs == 0) return op.import(call);
  const auto read = std::span(call.inputs).first(std::min(op.folded_inputs, call.inputs.size()));
  const bool is_constant =
      std::ranges::all_of(read, [](const Value& x) { return !x || x.is_constant(); });
  const bool is_known = std::ranges::all_of(read, [&](const Value& x) {
    return !x || (x.is_known() &&
                  x.shape().num_elements() <= (is_constant ? kMaxFoldedElements : kMaxSizes));
  });
  if (!is_known) {
    if (std::optional<Values> sizes = ComputeSizes(op, call)) return *std::move(sizes);
    if (std::optional<Values> sizes = MoveSizes(op, call)) return *std::move(sizes);
    return op.import(call);
  }
  Values constants = call.inputs;
  for (size_t i = 0; i < read.size(); ++i) {
    if (read[i]) constants[i] = Value::Constant(*read[i].Known());
  }
  const std::optional<std::vector<Tensor>> folded = Compute(op, call, constants);
  if (!folded) return op.import(call);
  // What comes from weights or feeds is computed in every run all the same.
  Values results = is_constant ? Values(folded->size()) : op.import(call);
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& values = folded->at(i);
    if (is_constant) results[i] = Value::Constant(values);
    if (!results[i].is_known()) results[i] = results[i].KnownAs(values);
  }
  return results;
}

}  // namespace belfry::internal::importing
