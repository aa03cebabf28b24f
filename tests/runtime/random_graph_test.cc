// Seeded random graphs: a plan must compute what the interpreter does, and the same bits whatever
// its passes, threads and devices. --gtest_random_seed=N tries other graphs.
#include <algorithm>

#include "belfry/backends/reference/interpreter.h"
#include "belfry/base/random.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

constexpr int kGraphs = 100;
constexpr int64_t kMaxValueElements = 1500;

// The seed decides everything but the names of the four devices. The ops are continuous and keep
// their values near [-1, 1], so that rounding errors stay small.
class RandomGraph {
 public:
  RandomGraph(uint64_t seed, std::string_view devices)
      : random_(seed), devices_(Must(ParseDeviceList(devices))) {
    const GraphScope scope(graph);
    devices_.resize(1 + random_.Below(4));
    for (int axis = 0; axis < 3; ++axis) base_.Append(Pick<int64_t>({2, 3, 3, 4, 4, 16}));
    if (base_.num_elements() > kMaxValueElements) base_[0] = 1;
    for (int i = 0; i < 5; ++i) AddSources(i);
    DeviceName device = devices_[0];
    for (int64_t count = 10 + random_.Below(70); count > 0; --count) {
      if (OneIn(4)) device = Pick(devices_);
      const DeviceScope placed(device);
      const ControlDependencies after(!updates_.empty() && OneIn(6) ? std::vector{Pick(updates_)}
                                                                    : std::vector<Operation>());
      if (OneIn(6)) {
        AddUpdate();
      } else if (OneIn(15)) {
        AddCollectives();
      } else {
        values_.push_back(NewValue(AnyValue()));
      }
    }
    for (int i = 0; i < 2; ++i) requests_.push_back(NewRequest());
  }

  // Runs each request twice. Gives all fetches, and all variables after each run.
  template <typename Runner>
  std::vector<Tensor> Trace(Runner runner) const {
    std::vector<Tensor> trace;
    for (int run = 0; run < 4; ++run) {
      std::ranges::copy(Must(runner.Run(requests_[run % 2])), std::back_inserter(trace));
      for (const Variable& variable : variables_) trace.push_back(Must(runner.Get(variable)));
    }
    return trace;
  }

  Graph graph;

 private:
  bool OneIn(int count) { return random_.Below(count) == 0; }

  template <typename T>
  T Pick(const std::vector<T>& choices) {
    return choices[random_.Below(std::ssize(choices))];
  }

  Tensor AnyTensor(const Shape& shape) { return RandomTensor(shape, random_.Bits64()); }

  // One that broadcasts to the base shape.
  Shape AnyShape() {
    Shape shape = base_.Subshape(OneIn(3) ? static_cast<int>(random_.Below(4)) : 0, 3);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (OneIn(6)) shape[axis] = 1;
    }
    return shape;
  }

  // Mostly a recent one, which makes chains.
  Output AnyValue() { return values_.rbegin()[random_.Below(OneIn(2) ? 3 : std::ssize(values_))]; }

  Output PartnerOf(const Output& x) {
    for (int attempt = 0; attempt < 10; ++attempt) {
      const Output y = AnyValue();
      const absl::StatusOr<Shape> both = internal::BroadcastShapes(x.shape(), y.shape());
      if (both.ok() && both->num_elements() <= kMaxValueElements) return y;
    }
    return x;
  }

  Axes AnyAxes(const Output& x) {
    std::vector<int> axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (OneIn(2)) axes.push_back(axis);
    }
    return axes;
  }

  void AddSources(int index) {
    const DeviceScope placed(Pick(devices_));
    const Tensor start = AnyTensor(AnyShape());
    variables_.push_back(
        GetVariable(absl::StrCat("v", index), start.shape(), {.initializer = ValuesInit(start)}));
    values_.push_back(variables_.back().Read());
    if (index % 2 == 0) return;
    const Tensor fed = AnyTensor(AnyShape());
    feeds_.push_back({values_.emplace_back(Placeholder("x", kF32, fed.shape())), fed});
  }

  Output NewValue(const Output& x) {
    const Output y = PartnerOf(x);
    const Axes axes = AnyAxes(x);
    const KeepDims keep = OneIn(3) ? KeepDims::kNo : kKeepDims;
    const Shape shape = AnyShape();
    const Dims dims(shape.begin(), shape.end());
    Dims reversed = DimsOf(x);
    std::ranges::reverse(reversed);
    switch (random_.Below(26)) {
      case 0:
        return (x + y) * 0.5;
      case 1:
        return Sin(x - y);
      case 2:
        return x * y;
      case 3:
        return x / (Square(y) + 1);
      case 4:
        return Maximum(x, y);
      case 5:
        return Tanh(x);
      case 6:
        return LeakyRelu(x, 0.2);
      case 7:
        return -x;
      case 8:
        return x * 1;
      case 9:
        return Select(Constant(RandomTensor(x.shape(), 1, 0, 2, kI32)), x, y);
      case 10:
      case 11:
        return Mean(x, axes, keep);
      case 12:
        return Max(x, axes, keep);
      case 13:
        return Moments(x, axes, keep).variance;
      case 14:
        return Reshape(x, reversed);
      case 15:
        return internal::BroadcastsTo(x.shape(), base_)
                   ? BroadcastTo(x, Dims(base_.begin(), base_.end()))
                   : Reshape(x, {-1});
      case 16:
        return Product(x);
      case 17:
        return OneIn(2) ? RandomUniform(dims, -1, 1) : RandomNormal(dims, 0, 0.3);
      case 18:
        return Constant(AnyTensor(shape));
      case 19:
        return Fill(dims, Pick<double>({0, 0.5, 1}));
      case 20:
        return Cast(Abs(Cast(x, kF64)), kF32);
      case 21:
        return CheckFinite(x, "a value");
      case 22:
        return x.rank() == 2 ? Transpose(x, {1, 0}) : Identity(x);
      default:
        return Pick(variables_).Read();
    }
  }

  // Of the rows of `x` with their own mean outer product.
  static Output Product(const Output& x) {
    const int64_t width = x.rank() > 0 && x.shape()[-1] <= 16 ? x.shape()[-1] : 1;
    const Output rows = Reshape(x, {-1, width});
    const Output square = MatMul(rows, rows, {.transpose_a = true}) / x.shape().num_elements();
    return Reshape(MatMul(rows, square), DimsOf(x));
  }

  void AddUpdate() {
    const Variable variable = Pick(variables_);
    Output value = AnyValue();
    while (!internal::BroadcastsTo(value.shape(), variable.shape())) {
      value = OneIn(8) ? Mean(value) : AnyValue();
    }
    if (OneIn(2)) {
      const Output old = variable.Read();
      value = old + (value - old) * 0.25;
    } else if (value.shape() != variable.shape()) {
      value = BroadcastTo(value, Dims(variable.shape().begin(), variable.shape().end()));
    }
    values_.push_back(value);
    updates_.push_back(Assign(variable, value));
  }

  // Up to three groups, built tower by tower as a trainer does.
  void AddCollectives() {
    const int size =
        OneIn(4) ? 1 + static_cast<int>(random_.Below(4)) : static_cast<int>(devices_.size());
    const int root = OneIn(3) ? static_cast<int>(random_.Below(size)) : -1;
    const std::string group = absl::StrCat("group", graph.num_nodes());
    std::vector<Output> inputs;
    for (int64_t count = 1 + random_.Below(3); count > 0; --count) inputs.push_back(AnyValue());
    for (int rank = 0; rank < size; ++rank) {
      const DeviceScope placed(devices_[rank % devices_.size()]);
      for (const Output& input : inputs) {
        const Output own = OneIn(3) ? input : input * random_.Uniform(-0.5, 0.5);
        const Output all = root < 0 ? AllReduce(own, {group, rank, size})
                                    : Broadcast(own, {group, rank, size}, root);
        values_.push_back(OneIn(3) && root >= 0 ? all : all / size);
      }
    }
  }

  RunRequest NewRequest() {
    RunRequest request{.feeds = feeds_};
    for (int64_t count = random_.Below(8); count > 0; --count) {
      request.fetches.push_back(AnyValue());
    }
    std::ranges::copy_if(updates_, std::back_inserter(request.targets),
                         [&](const Operation&) { return !OneIn(4); });
    if (const Output inner = Pick(values_); inner.op() == "Mul" || inner.op() == "Read") {
      request.feeds.push_back({inner, AnyTensor(inner.shape())});
    }
    return request;
  }

  RandomStream random_;
  DeviceList devices_;
  Shape base_;
  std::vector<Variable> variables_;
  std::vector<Output> values_;
  std::vector<Operation> updates_;
  std::vector<Feed> feeds_;
  std::vector<RunRequest> requests_;
};

constexpr std::string_view kCpus = "cpu:0,cpu:1,cpu:2,cpu:3";

// Calls check(seed, its graph on the CPU, that graph's trace with all passes on).
void ForEachGraph(
    const std::function<void(uint64_t, const RandomGraph&, const std::vector<Tensor>&)>& check) {
  for (uint64_t i = 0; i < kGraphs && !testing::Test::HasFailure(); ++i) {
    const uint64_t seed = uint64_t{kGraphs} * GTEST_FLAG_GET(random_seed) + i;
    SCOPED_TRACE(absl::StrCat("graph ", seed));
    const RandomGraph random(seed, kCpus);
    check(seed, random, random.Trace(NewSession(random.graph, kChecked)));
  }
}

testing::AssertionResult SameBits(const std::vector<Tensor>& got, const std::vector<Tensor>& want) {
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i].SameBits(want[i])) continue;
    return testing::AssertionFailure()
           << "tensor " << i << " differs: " << Close(got[i], want[i], 0).message();
  }
  return testing::AssertionSuccess();
}

TEST(RandomGraphs, PlansMatchTheInterpreter) {
  ForEachGraph([](uint64_t, const RandomGraph& random, const std::vector<Tensor>& planned) {
    const std::vector<Tensor> want = random.Trace(internal::reference::Interpreter(random.graph));
    for (size_t i = 0; i < want.size(); ++i) {
      ASSERT_TRUE(Close(planned[i], want[i], 2e-5)) << "tensor " << i;
    }
  });
}

TEST(RandomGraphs, NoPassChangesABit) {
  ForEachGraph([](uint64_t, const RandomGraph& random, const std::vector<Tensor>& want) {
    SessionOptions all_off = kChecked;
    int index = 0;
    for (const auto pass : {&PlanOptions::merge_duplicates, &PlanOptions::fold_constants,
                            &PlanOptions::fuse, &PlanOptions::reuse_memory}) {
      SessionOptions options = kChecked;
      options.plan.*pass = all_off.plan.*pass = false;
      EXPECT_TRUE(SameBits(random.Trace(NewSession(random.graph, options)), want)) << index++;
    }
    EXPECT_TRUE(SameBits(random.Trace(NewSession(random.graph, all_off)), want));
  });
}

TEST(RandomGraphs, ThreadsAndPlacementChangeNoBit) {
  ForEachGraph([](uint64_t seed, const RandomGraph& random, const std::vector<Tensor>& want) {
    EXPECT_TRUE(SameBits(random.Trace(NewSession(random.graph, {.threads_per_device = 3})), want));
    const RandomGraph together(seed, "cpu:5,cpu:5,cpu:5,cpu:5");
    EXPECT_TRUE(SameBits(together.Trace(NewSession(together.graph, kChecked)), want));
  });
}

TEST(RandomGraphs, SimulatedGpusAgreeWithTheCpu) {
  ForEachGraph([](uint64_t seed, const RandomGraph&, const std::vector<Tensor>& want) {
    for (const char* devices : {"sim:0,sim:1,sim:2,sim:3", "sim:1,cpu:0,sim:0,cpu:1"}) {
      const RandomGraph random(seed, devices);
      // The CPU folds constants, and rounds some functions otherwise than a GPU.
      SessionOptions checked = kChecked;
      checked.plan.fold_constants = false;
      const std::vector<Tensor> got = random.Trace(NewSession(random.graph, checked));
      for (size_t i = 0; i < want.size(); ++i) {
        ASSERT_TRUE(Close(got[i], want[i], 2e-5)) << "tensor " << i << " on " << devices;
      }
      const SessionOptions plain = {.plan = {.fold_constants = false, .fuse = false},
                                    .gpu = {.graphs = false, .devices_per_card = 4}};
      EXPECT_TRUE(SameBits(random.Trace(NewSession(random.graph, plain)), got)) << devices;
    }
  });
}

}  // namespace
}  // namespace belfry
