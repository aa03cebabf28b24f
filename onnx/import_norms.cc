// Normalizations.
#include <cmath>

#include "belfry/onnx/operators.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/standardize.h"

namespace belfry::internal::importing {
namespace {

Axes AxesBetween(int first, int last) {
  const Order all = PlainOrder(last);
  return std::vector(all.begin() + first, all.end());
}

double EpsilonOf(Call& call) {
  call.Ignore("stash_type");  // For floats of 16 bits.
  return call.Number("epsilon", 1e-5F);
}

Output Parameter(const Call& call, size_t input) { return call.In(input).AsParameter().Plain(); }

Output ChannelsLastOf(const Value& x) { return x.As(ChannelsLast(x.rank())); }

// With the inputs 1 and 2 as gamma and beta.
Output Normalized(const Output& x, const MeanAndVariance& moments, Call& call) {
  const Output scale = Rsqrt(moments.variance + EpsilonOf(call));
  const Output centred = ScaledDifference(x, moments.mean, scale * Parameter(call, 1));
  return centred + Parameter(call, 2);
}

Values Batch(Call& call) {
  const int rank = call.In(0, 2).rank();
  const Output x = ChannelsLastOf(call.In(0));
  const double momentum = call.Number("momentum", 0.9F);
  const MeanAndVariance stored = {call.In(3).AsParameter().AsStatistic().Plain(),
                                  call.In(4).AsParameter().AsStatistic().Plain()};
  if (call.Integer("spatial", 1) != 1) Fail("Belfry takes only statistics by channel");
  if (!call.Flag("training_mode")) {
    if (call.outputs.size() > 1)
      Fail("its further outputs ask for the training of an old operator set");
    return {{Normalized(x, stored, call), ChannelsLast(rank)}};
  }
  const MeanAndVariance own = Moments(x, AxesBetween(0, rank - 1));
  return {{Normalized(x, own, call), ChannelsLast(rank)},
          own.mean + ScaledDifference(stored.mean, own.mean, momentum),
          own.variance + ScaledDifference(stored.variance, own.variance, momentum)};
}

Values Instance(Call& call) {
  const int rank = call.In(0, 3).rank();
  const Output x = ChannelsLastOf(call.In(0));
  return {
      {Normalized(x, Moments(x, AxesBetween(1, rank - 1), kKeepDims), call), ChannelsLast(rank)}};
}

Values Grouped(Call& call) {
  const Value& given = call.In(0, 2);
  const Output x = ChannelsLastOf(given);
  const int64_t groups = call.Integer("num_groups");
  const Dims dims = DimsOf(x);
  const Output apart =
      Reshape(x, {dims[0], ProductOf(dims, 1, dims.size() - 1), groups, dims.back() / groups});
  const auto [mean, variance] = Moments(apart, {1, 3}, kKeepDims);
  const Output standard =
      Reshape(ScaledDifference(apart, mean, Rsqrt(variance + EpsilonOf(call))), dims);
  const Output scaled = standard * Parameter(call, 1);
  return {{scaled + Parameter(call, 2), ChannelsLast(given.rank())}};
}

// Over the axes from "axis" on.
Operator Rows(std::string_view name, bool centers) {
  return {name, [centers](Call& call) -> Values {
            const int axis = call.Axis(-1);
            const double epsilon = EpsilonOf(call);
            const Output gamma = Parameter(call, 1);
            Output x = call.Plain(0);
            if (gamma.rank() > 0 && gamma.shape()[-1] > 1) x = WithSize(x, -1, gamma.shape()[-1]);
            const Dims dims = DimsOf(x);
            Dims rows(dims.begin(), dims.begin() + axis);
            rows.push_back(ProductOf(dims, axis, dims.size()));
            Output y = axis == x.rank() - 1
                           ? Standardize(x, epsilon, centers)
                           : Reshape(Standardize(Reshape(x, rows), epsilon, centers), dims);
            y = y * gamma;
            if (call.Has(2)) y = y + Parameter(call, 2);
            if (!centers || (!call.Wants(1) && !call.Wants(2))) return {y};
            const auto [mean, variance] = Moments(x, AxesBetween(axis, x.rank()), kKeepDims);
            return {y, mean, Rsqrt(variance + epsilon)};
          }};
}

Values ByNeighbours(Call& call) {
  const Value& given = call.In(0, 3);
  const Output x = ChannelsLastOf(given);
  const int64_t size = call.Integer("size");
  if (size < 1 || size > 1024) Fail("its size must be from 1 to 1024");
  const int last = x.rank() - 1;
  const Output squares = PadWith(Square(x), last, (size - 1) / 2, size / 2, {});
  std::vector<Output> terms;
  for (int64_t i = 0; i < size; ++i)
    terms.push_back(Slice(squares, last, i, i + 1 == size ? kToTheEnd : i + 1 - size));
  const Output sum = AddN(terms) * (call.Number("alpha", 1e-4F) / static_cast<double>(size)) +
                     call.Number("bias", 1);
  return {{x * Pow(sum, -call.Number("beta", 0.75)), ChannelsLast(given.rank())}};
}

Values ByLength(Call& call) {
  const Value& given = call.In(0);
  const Output x = given.Stored();
  const Axes axes = {given.StoredAxis(call.Axis(-1))};
  const int64_t p = call.Integer("p", 2);
  if (p != 1 && p != 2) Fail("its p must be 1 or 2");
  const Output length =
      p == 1 ? Sum(Abs(x), axes, kKeepDims) : Sqrt(Sum(Square(x), axes, kKeepDims));
  return {{Select(length, x / length, 0), given.order()}};
}

Values ByMoments(Call& call) {
  const Output x = call.Plain(0);
  const Integers named = call.Has("axes") ? call.List("axes") : Integers{0, 2, 3};
  const auto [mean, variance] =
      Moments(x, named.empty() ? Axes() : std::vector<int>(named.begin(), named.end()), kKeepDims);
  const Output deviation = Sqrt(variance) + call.Number("epsilon", 1e-9);
  return {(x - mean) / deviation};
}

}  // namespace

Operators NormOperators() {
  return {
      {"BatchNormalization", Batch},
      {.name = "InstanceNormalization", .import = Instance, .since = 6},
      {.name = "GroupNormalization", .import = Grouped, .since = 21},
      Rows("LayerNormalization", true),
      Rows("RMSNormalization", false),
      {.name = "LRN", .import = ByNeighbours, .since = 1},
      {.name = "LpNormalization", .import = ByLength, .since = 1},
      {"MeanVarianceNormalization", ByMoments},
  };
}

}  // namespace belfry::internal::importing
