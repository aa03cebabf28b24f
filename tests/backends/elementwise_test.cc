// Every elementwise op against the reference, over the whole range of floats and at its edges.
#include <hwy/targets.h>

#include <cmath>
#include <limits>

#include "absl/strings/strip.h"
#include "belfry/backends/reference/interpreter.h"
#include "belfry/base/convert.h"
#include "belfry/graph/builder.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/registry.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/runtime/device/threads.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry::internal {
namespace {

using Limits = std::numeric_limits<float>;

// With three inputs, fewer and none so large that a step overflows in float but not in double.
std::vector<float> ValuesFor(int inputs) {
  std::vector<float> values = {0, 1, 2.5, Limits::denorm_min(), Limits::infinity()};
  if (inputs <= 2) {
    values.insert(values.end(), {Limits::min(), 1e-20, 0.5, 0.999, 1.5, 2, 3, 16, 87, 88.7, 88.8,
                                 104, 8388607.5, 16777215, 1e10, Limits::max()});
  }
  for (int power = 0; inputs == 1 && power < 3540; ++power) {  // Up to 1e38.
    values.push_back(static_cast<float>(1e-37 * std::pow(1.05, power)));
  }
  for (const float value : std::vector(values)) values.push_back(-value);
  values.push_back(Limits::quiet_NaN());
  return values;
}

// Within a few roundings, counting what lies near the denormal numbers as zero.
bool Agree(Elementwise op, double got, double want) {
  if (!std::isfinite(want)) return got == want || (std::isnan(got) && std::isnan(want));
  double scale = std::abs(want);
  // These two have zeros far from the origin, and a power's error grows with its logarithm.
  if (op == Elementwise::kSin || op == Elementwise::kCos) scale = std::max(scale, 1e-3);
  if (op == Elementwise::kPow && want != 0) scale *= std::max(std::abs(std::log(scale)), 1.0);
  return std::abs(got - want) <= 4 * Limits::epsilon() * scale + Limits::min();
}

class ElementwiseTest : public GraphTest, public testing::WithParamInterface<int> {
 protected:
  ~ElementwiseTest() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(ElementwiseTest, MatchesTheReferenceOnEveryInstructionSet) {
  const auto op = static_cast<Elementwise>(GetParam());
  const ElementwiseInfo& info = InfoOf(op);
  const std::vector<float> values = ValuesFor(info.inputs);
  const int64_t count = std::ssize(values);
  // Each input varies along an axis of its own, so the result holds every combination.
  RunRequest request;
  std::vector<Output> inputs;
  for (Shape shape = {count}; shape.rank() <= info.inputs; shape.Append(1)) {
    request.feeds.push_back(
        {inputs.emplace_back(Placeholder("x", kF32, shape)), Floats(shape, values)});
  }
  request.fetches = {AddOp(*AllOps().find(info.name)->second, inputs)};
  const Tensor want = [&] {
    const CoreBindingGuard without_denormals({});
    return Must(reference::Interpreter(graph).Run(request))[0];
  }();
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const Tensor got = Must(NewSession(graph, kChecked).Run(request))[0];
    int faults = 0;
    for (int64_t i = 0; i < want.num_elements() && faults < 4; ++i) {
      EXPECT_TRUE(Agree(op, got.At(i), want.At(i)) || ++faults == 0)
          << got.At(i) << ", not " << want.At(i) << ", for a, b, c = " << values[i % count] << ", "
          << values[i / count % count] << ", " << values[i / count / count] << " on "
          << hwy::TargetName(target);
    }
  }
}

using IntegerElementwiseTest = GraphTest;

// The result holds every combination, in rows that are no multiple of the kernel's runs.
TEST_F(IntegerElementwiseTest, MatchesTheReferenceUpToTheLimits) {
  RunRequest request;
  for (const DType dtype : {kU8, kI32, kI64}) {
    const Tensor values = VisitDType(dtype, [&]<typename T>(T) {
      Tensor made(dtype, {19});
      for (int i = 0; i < 19; ++i) made.values<T>()[i] = Convert<T>(std::pow(i - 8, 3));
      made.values<T>()[0] = std::numeric_limits<T>::lowest();
      made.values<T>()[18] = std::numeric_limits<T>::max();
      return made;
    });
    std::vector<Output> inputs;
    for (Shape shape = {19}; shape.rank() <= 3; shape.Append(1)) {
      Tensor fed(dtype, shape);
      std::ranges::copy(values.bytes(), fed.bytes().begin());
      request.feeds.push_back({inputs.emplace_back(Placeholder("x", dtype, shape)), fed});
    }
    for (const ElementwiseInfo& info : std::span(kElementwiseInfo).subspan(1)) {
      if (!info.takes_integers) continue;
      request.fetches.push_back(AddOp(*AllOps().find(info.name)->second,
                                      std::vector(inputs.begin(), inputs.begin() + info.inputs)));
    }
  }
  const std::vector<Tensor> want = Must(reference::Interpreter(graph).Run(request));
  const std::vector<Tensor> got = Must(NewSession(graph, kChecked).Run(request));
  for (size_t i = 0; i < want.size(); ++i)
    EXPECT_TRUE(got[i].SameBits(want[i])) << request.fetches[i].name();
}

TEST_F(IntegerElementwiseTest, BroadcastsToADynamicShape) {
  const Output x = Placeholder("x", kI32, {2});
  const Output like = Placeholder("like", kF32, {kAny, 2});
  const RunRequest request = {
      .fetches = {BroadcastTo(x, DimsOf(like))},
      .feeds = {{x, Tensor::Of<int32_t>({2}, {7, 9})}, {like, Tensor(kF32, {2, 2})}}};
  EXPECT_TRUE(Must(NewSession(graph, kChecked).Run(request))[0].SameBits(
      Tensor::Of<int32_t>({2, 2}, {7, 9, 7, 9})));
}

// The first, BroadcastTo, only copies.
INSTANTIATE_TEST_SUITE_P(Ops, ElementwiseTest, testing::Range<int>(1, std::size(kElementwiseInfo)),
                         [](const testing::TestParamInfo<int>& row) {
                           return std::string(
                               absl::StripPrefix(kElementwiseInfo[row.param].name, kOwnOpPrefix));
                         });

}  // namespace
}  // namespace belfry::internal
