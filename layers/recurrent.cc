#include "belfry/layers/recurrent.h"

#include <cmath>

#include "belfry/graph/build_state.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/initializers.h"
#include "belfry/layers/layer.h"
#include "belfry/layers/layer_internal.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/recurrence.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::Fail;
using internal::Outputs;

constexpr int kGruStates = 1;
constexpr int kLstmStates = 2;

Output ExchangeBatchAndTime(const Output& x) { return Transpose(x, {1, 0, 2}); }

// Padding comes last in either direction, since each sample is reversed within its own length. So
// the steps need no mask: their results for it are just not used.
class RecurrentStack {
 public:
  RecurrentStack(const Output& x, int64_t size, int states, const RecurrentOptions& options)
      : size_(size),
        options_(options),
        layers_(options_.layers.value_or(1)),
        directions_(options_.bidirectional.value_or(false) ? 2 : 1),
        last_(states) {
    internal::ChannelsOf(x, 3);
    if (x.rank() != 3) Fail("a recurrent layer takes [batch, length, width], not ", x.shape());
    if (size < 1 || layers_ < 1)
      Fail("the size and the layers must be positive, not ", size, " and ", layers_);
    if (options_.c && states == kGruStates) Fail("a GRU has no state c");
    const Dims dims = {layers_ * directions_, DimOf(x, 0), size};
    for (int i = 0; i < states; ++i) {
      const Output& given = i == 0 ? options_.h : options_.c;
      const Shape shape = {dims[0].size, x.shape()[0], size};
      if (given && !given.shape().IsCompatibleWith(shape))
        Fail("a first state must be [layers * directions, batch, size], ", shape, ", not ",
             given.shape());
      first_.push_back(Unstack(given ? Reshape(given, dims) : Fill(dims, 0, x.dtype())));
    }
    if (options_.lengths) TakeLengths(x);
  }

  RecurrentResult Apply(Output x) && {
    x = Masked(x);
    for (int layer = 0; layer < layers_; ++layer) {
      if (layer > 0) x = x | Dropout(options_.dropout.value_or(0));
      Output outputs = Run(x, absl::StrCat("_l", layer));
      if (directions_ == 2)
        outputs =
            Concat({outputs, Reversed(Run(Reversed(x), absl::StrCat("_l", layer, "_reverse")))}, 2);
      x = Masked(outputs);
    }
    return {x, Stack(last_[0]), last_.size() == kLstmStates ? Stack(last_[1]) : Output()};
  }

 private:
  void TakeLengths(const Output& x) {
    if (!options_.lengths.shape().IsCompatibleWith({x.shape()[0]}))
      Fail("the lengths in ", x.shape(), " must be [batch], not ", options_.lengths.shape());
    const Dim steps = DimOf(x, 1);
    lengths_ = Reshape(internal::CheckedIndices(options_.lengths, steps + 1, kI32, "length"),
                       {DimOf(x, 0)});
    const Output column = ExpandDims(lengths_, 1);
    const Output positions = Range(steps);
    const Output is_inside = Less(positions, column);
    is_inside_ = Cast(ExpandDims(is_inside, 2), x.dtype());
    reversal_ = Select(is_inside, column - 1 - positions, positions);
  }

  Output Masked(const Output& x) const { return lengths_ ? Select(is_inside_, x, 0) : x; }
  Output Reversed(const Output& x) const {
    return lengths_ ? internal::GatherInSamples(x, reversal_, "position") : Flip(x, 1);
  }

  // Of [length, batch, size].
  Output Last(const Output& first, const Output& steps) const {
    if (!lengths_) return Squeeze(Slice(steps, 0, -1), 0);
    const Output all = ExchangeBatchAndTime(Concat({ExpandDims(first, 0), steps}, 0));
    return internal::GatherInSamples(all, lengths_, "length");
  }

  // One layer in one direction.
  Output Run(const Output& x, const std::string& suffix) {
    const int64_t gates = (std::ssize(last_) + 2) * size_;
    const double limit = 1 / std::sqrt(static_cast<double>(size_));
    const auto weight = [&](const char* name, const Shape& shape) {
      return GetWeight(name + suffix, shape, {UniformInit(-limit, limit), x.dtype()});
    };
    const Output by_time = ExchangeBatchAndTime(x);
    Outputs inputs = {
        MatMul(by_time, weight("weight_ih", {gates, x.shape()[2]}), {.transpose_b = true}),
        weight("weight_hh", {gates, size_})};
    const bool has_bias = options_.bias.value_or(true);
    if (has_bias) inputs[0] = inputs[0] + weight("bias_ih", {gates});
    inputs.push_back(has_bias ? weight("bias_hh", {gates}) : Fill({gates}, 0, x.dtype()));
    const size_t index = last_[0].size();
    for (const Outputs& first : first_) inputs.push_back(first[index]);
    const Outputs steps = internal::Recur(inputs);
    for (size_t i = 0; i < steps.size(); ++i) last_[i].push_back(Last(first_[i][index], steps[i]));
    return ExchangeBatchAndTime(steps[0]);
  }

  int64_t size_;
  RecurrentOptions options_;
  int64_t layers_;
  int64_t directions_;
  // By state, and then by layer and direction.
  std::vector<Outputs> first_;
  std::vector<Outputs> last_;
  // Only with lengths.
  Output lengths_;
  Output is_inside_;
  Output reversal_;
};

RecurrentResult Recurrent(const std::string& name, const Input& x, int64_t size, int states,
                          const RecurrentOptions& options) {
  RecurrentResult result;
  const auto build = [&](const Output& input) {
    result = RecurrentStack(input, size, states, ArgScope<RecurrentOptions>::Resolve(options))
                 .Apply(input);
    return result.outputs;
  };
  const Output outputs = ScopedLayer(name, build, x.location())(x);
  return {outputs, result.h, result.c};
}

}  // namespace

RecurrentResult Lstm(const std::string& name, Input x, int64_t size,
                     const RecurrentOptions& options) {
  return Recurrent(name, x, size, kLstmStates, options);
}

RecurrentResult Gru(const std::string& name, Input x, int64_t size,
                    const RecurrentOptions& options) {
  return Recurrent(name, x, size, kGruStates, options);
}

Layer Lstm(std::string name, int64_t size, RecurrentOptions options) {
  return [name = std::move(name), size, options](Input x) {
    return Lstm(name, x, size, options).outputs;
  };
}

Layer Gru(std::string name, int64_t size, RecurrentOptions options) {
  return [name = std::move(name), size, options](Input x) {
    return Gru(name, x, size, options).outputs;
  };
}

}  // namespace belfry
