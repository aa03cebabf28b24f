#include "belfry/tests/trainers/models.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/pointwise.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

double Distance(const Tensor& a, const Tensor& b) {
  double largest = 0;
  for (int64_t i = 0; i < a.num_elements(); ++i) {
    const double gap = std::abs(a.At(i) - b.At(i));
    if (std::isnan(gap)) return gap;
    largest = std::max(largest, gap);
  }
  return largest;
}

}  // namespace

GanLosses ProductGan::BuildGraph(const TowerInputs& /*in*/) const {
  const Output fake = Weight("gen/g", 1);
  const Output score = Weight("discrim/d", 2) * fake;
  return {score, -score};
}

Output Bowl::BuildGraph(const TowerInputs& in) const {
  const Output first = Square(Weight("net/W", 1) - Slice(in["x"], 1, 0, 1));
  const Output second = Square(Weight("net/b", -2) - Slice(in["x"], 1, 1, 2));
  return Mean(first + second) / 2;
}

Datapoint SmallGan::Batch(int64_t samples, uint64_t seed) {
  return {RandomTensor({samples, 8, 8, 1}, 3 * seed), RandomTensor({samples, 5}, 3 * seed + 1),
          RandomTensor({samples, 1, 1, 1}, 3 * seed + 2, 0, 1)};
}

InputSpecs SmallGan::Inputs() const {
  return {{"image", kF32, {kAny, 8, 8, 1}}, {"z", kF32, {kAny, 5}}, {"mix", kF32, {kAny, 1, 1, 1}}};
}

GanLosses SmallGan::BuildGraph(const TowerInputs& in) const {
  const ArgScope<ConvOptions> defaults({.kernel = 4, .stride = 2});
  const Output real = in["image"];
  Output fake = options_.random ? RandomNormal({DimOf(real, 0), 5}) : in["z"];
  {
    const VariableScope scope("gen");
    fake = Normalized(fake | FullyConnected("fc", 48, {.bias = false}) | Reshape({-1, 4, 4, 3}));
    fake = fake | Relu | Conv2DTranspose("deconv", 1) | Tanh;
  }
  Identity(fake, "samples");
  const Output on_real = Discriminator(real);
  const Output on_fake = Discriminator(fake);
  if (!options_.penalty) return SigmoidGanLosses(on_real, on_fake);
  const GanLosses losses = WassersteinGanLosses(on_real, on_fake);
  const Output between = real + in["mix"] * (fake - real);
  return {losses.generator,
          losses.discriminator + GradientPenalty(Discriminator(between), between)};
}

Output SmallGan::Normalized(const Output& x) const {
  if (options_.norm == Norm::kNone) return x;
  return x | BatchNorm("bn", {.sync = options_.norm == Norm::kSynchronized});
}

Output SmallGan::Discriminator(const Output& images) const {
  const VariableScope scope("discrim", Reuse::kOnReentry);
  const Output features = Normalized(images | Conv2D("conv0", 3) | LeakyRelu(0.2) |
                                     Conv2D("conv1", 4, {.bias = false}));
  return features | Tanh | Dropout(options_.random ? 0.25 : 0) | FullyConnected("fct", 1);
}

TowerFunc TowerOf(const std::function<std::vector<Output>(Output)>& function) {
  return {{{"x", kF32, {kAny, 1}}},
          [function](const TowerInputs& in) { return function(in["x"]); }};
}

Datapoint Column(const std::vector<float>& values) {
  return {Floats({std::ssize(values), 1}, values)};
}

Output Weight(std::string_view name, double initial) {
  return GetWeight(name, {}, {ConstantInit(initial)});
}

std::vector<TrainerOptions> AllKinds(const DeviceList& devices, Schedule schedule) {
  std::vector<TrainerOptions> kinds;
  for (const Replication replication : {Replication::kShared, Replication::kCopied}) {
    for (const Aggregation aggregation :
         {Aggregation::kAverageCosts, Aggregation::kAverageGradients, Aggregation::kAsync}) {
      kinds.push_back({devices, replication, aggregation, schedule, kChecked});
    }
  }
  return kinds;
}

std::string Describe(const TrainerOptions& options) {
  constexpr std::string_view kAggregations[] = {"average costs", "average gradients", "async"};
  return absl::StrCat(options.devices.size(), " towers, ",
                      options.replication == Replication::kShared ? "shared" : "copied", ", ",
                      kAggregations[static_cast<int>(options.aggregation)], ", ",
                      options.schedule == Schedule::kSimultaneous ? "simultaneous" : "alternating");
}

std::vector<double> Stored(Trainer& trainer, std::string_view variable) {
  return ValuesOf(Must(trainer.session().Get(Must(trainer.graph().FindVariable(variable)))));
}

State StateOf(Session& session, std::string_view part) {
  State state;
  for (const Variable& variable : session.graph().variables()) {
    if (variable.primary() == variable && absl::StrContains(variable.name(), part)) {
      state[variable.name()] = Must(session.Get(variable));
    }
  }
  return state;
}

State ModelOf(Trainer& trainer) {
  State state = StateOf(trainer.session());
  std::erase_if(state, [&](const auto& entry) {
    return Must(trainer.graph().FindVariable(entry.first)).role() == VariableRole::kTrainerState;
  });
  return state;
}

void TrainGan(Trainer& trainer, int steps, int64_t samples) {
  for (int i = 0; i < steps; ++i) {
    uint64_t seed = 10 * Must(trainer.global_step());
    ASSERT_OK(trainer.Step([&](Datapoint& batch) {
      batch = SmallGan::Batch(samples, seed++);
      return absl::OkStatus();
    }));
  }
}

testing::AssertionResult SameBits(const State& got, const State& want) {
  if (want.empty() || got.size() != want.size()) {
    return testing::AssertionFailure() << got.size() << " variables against " << want.size();
  }
  for (const auto& [name, value] : want) {
    if (!got.at(name).SameBits(value)) {
      return testing::AssertionFailure() << name << " is off by " << Distance(got.at(name), value);
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult MovedAlike(const State& start, const State& got, const State& want) {
  double farthest = 0;
  for (const auto& [name, value] : want) {
    const double move = Distance(value, start.at(name));
    const double error = Distance(got.at(name), value);
    if (!(error <= 1e-3 * move + 1e-6)) {
      return testing::AssertionFailure()
             << name << " moved by " << move << " and is off by " << error;
    }
    farthest = std::max(farthest, move);
  }
  if (farthest < 1e-2) return testing::AssertionFailure() << "nothing moved";
  return testing::AssertionSuccess();
}

testing::AssertionResult ReplicasAgree(Trainer& trainer) {
  State copies;
  State primaries;
  for (const Variable& variable : trainer.graph().variables()) {
    if (variable.primary() == variable) continue;
    copies[variable.name()] = Must(trainer.session().Get(variable));
    primaries[variable.name()] = Must(trainer.session().Get(variable.primary()));
  }
  return SameBits(copies, primaries);
}

}  // namespace belfry
