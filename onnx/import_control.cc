// Branches and loops. A static graph takes the branch that is known, or else both, and unrolls
// loops.
#include <algorithm>

#include "belfry/onnx/operators.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

Values Branch(Call& call) {
  const onnx::GraphProto& then = call.GraphOf("then_branch");
  const onnx::GraphProto& otherwise = call.GraphOf("else_branch");
  if (call.In(0).is_known()) return call.run_graph(call.KnownNumber(0) != 0 ? then : otherwise, {});
  Values results = call.run_graph(then, {});
  const Values others = call.run_graph(otherwise, {});
  for (size_t i = 0; i < results.size(); ++i) {
    if (results.size() != others.size() ||
        !std::ranges::equal(results[i].dims(), others[i].dims(), AreSame)) {
      Fail("the shape of its result depends on data, which a static graph cannot express");
    }
    const Aligned aligned(
        {Cast(Reshape(call.Plain(0), {}), results[i].dtype()), results[i], others[i]});
    results[i] = {Select(aligned.in[0], aligned.in[1], aligned.in[2]), aligned.order};
  }
  return results;
}

// What a loop's body gives: the next state, and then one step of each scanned output.
class Iterations {
 public:
  explicit Iterations(Values state) : state_(std::move(state)) {}

  const Values& state() const { return state_; }
  size_t scanned() const { return steps_.size(); }

  void Add(std::span<const Value> results) {
    if (results.size() < state_.size()) Fail("its body gives too few outputs");
    std::ranges::copy(results.first(state_.size()), state_.begin());
    steps_.resize(results.size() - state_.size());
    for (size_t i = 0; i < steps_.size(); ++i)
      steps_[i].push_back(results[state_.size() + i].Plain());
  }

  Values Finish(const Integers& axes, const Integers& reversed) && {
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (reversed[i] != 0) std::ranges::reverse(steps_[i]);
      state_.emplace_back(Stack(steps_[i], static_cast<int>(axes[i])));
    }
    return std::move(state_);
  }

 private:
  Values state_;
  std::vector<std::vector<Output>> steps_;
};

Values Loop(Call& call) {
  const onnx::GraphProto& body = call.GraphOf("body");
  const int64_t count = call.Has(0) ? call.KnownIntegers(0).at(0) : INT64_MAX;
  Value goes_on = call.Has(1) ? call.In(1) : Value::Constant(Tensor::Scalar(1, kU8));
  Iterations loop(Values(call.inputs.begin() + std::min<int64_t>(2, std::ssize(call.inputs)),
                         call.inputs.end()));
  for (int64_t i = 0; i < count; ++i) {
    if (!goes_on.is_known() || goes_on.shape().num_elements() != 1)
      Fail("when it ends depends on data, which a static graph cannot express");
    if (goes_on.Known()->At(0) == 0) break;
    Values inputs = {Value::Constant(Tensor::Of<int64_t>({}, {i})), goes_on};
    inputs.insert(inputs.end(), loop.state().begin(), loop.state().end());
    const Values results = call.run_graph(body, inputs);
    if (results.empty()) Fail("its body gives no condition");
    if (call.Has(1)) goes_on = results[0];
    loop.Add(std::span(results).subspan(1));
  }
  const Integers zeros(loop.scanned());
  return std::move(loop).Finish(zeros, zeros);
}

Values Scan(Call& call) {
  const onnx::GraphProto& body = call.GraphOf("body");
  const int64_t sequences = call.Integer("num_scan_inputs");
  const int64_t states = std::ssize(call.inputs) - sequences;
  if (sequences < 1 || states < 0) Fail("it cannot scan ", sequences, " of its inputs");
  const Integers axes = call.List("scan_input_axes", sequences, 0, -kMaxRank);
  const Integers reversed = call.List("scan_input_directions", sequences, 0, 0);
  const auto axis_of = [&](int64_t i) {
    return Call::AxisAmong(axes[i], call.In(states + i).rank());
  };
  const int64_t count = Fixed(call.In(states).dim(axis_of(0)), "the number of steps");
  std::vector<Output> scanned;
  for (int64_t i = 0; i < sequences; ++i) scanned.push_back(call.Plain(states + i));
  Iterations loop(Values(call.inputs.begin(), call.inputs.begin() + states));
  for (int64_t step = 0; step < count; ++step) {
    Values inputs = loop.state();
    for (int64_t i = 0; i < sequences; ++i) {
      const int64_t at = reversed[i] != 0 ? count - 1 - step : step;
      inputs.emplace_back(Squeeze(Slice(scanned[i], axis_of(i), at, at + 1), axis_of(i)));
    }
    loop.Add(call.run_graph(body, inputs));
  }
  const Integers output_axes = call.List("scan_output_axes", loop.scanned(), 0, -kMaxRank);
  const Integers output_directions = call.List("scan_output_directions", loop.scanned(), 0, 0);
  return std::move(loop).Finish(output_axes, output_directions);
}

}  // namespace

Operators ControlOperators() {
  return {{.name = "If", .import = Branch, .folded_inputs = 0, .since = 1},
          {.name = "Loop", .import = Loop, .folded_inputs = 0, .since = 1},
          {.name = "Scan", .import = Scan, .folded_inputs = 0, .since = 9}};
}

}  // namespace belfry::internal::importing
