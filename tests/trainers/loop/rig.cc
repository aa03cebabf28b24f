#include "rig.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/pointwise.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {

Output Regression::BuildGraph(const TowerInputs& in) const {
  const Variable weight = GetVariable(
      "loss_weight", {}, {.initializer = ConstantInit(1), .role = VariableRole::kModelState});
  const Output guess = in["x"] | FullyConnected("hidden", hidden_) | BatchNorm("bn") |
                       Dropout(0.2) | FullyConnected("out", 1);
  Identity(in["y"], "target");
  ScalarSummary("mean_target", Mean(in["y"]));
  HistogramSummary("guesses", guess);
  return Mean(Square(guess - in["y"]) | Named("error")) * weight.Read();
}

DataFlow RegressionSamples(int count) {
  std::vector<float> x, y;
  for (int i = 0; i < count; ++i) {
    x.insert(x.end(), {i / 10.0F, i % 3 / 3.0F});
    y.push_back(x[2 * i] - x[2 * i + 1]);
  }
  return DataFlow::FromArrays({Tensor::Of({count, 2}, x), Tensor::Of({count, 1}, y)});
}

Trainer LoopTest::NewTrainer(const DeviceList& devices, uint64_t seed) const {
  return SyncMultiGpuReplicatedTrainer(
      model, {.optimizer = Adam(0.01), .accumulate = 2, .average_decay = 0.9}, devices,
      {.seed = seed, .threads_per_device = 1});
}

absl::StatusOr<TrainResult> LoopTest::Run(const std::string& name, Trainer& trainer,
                                          const TrainOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(RunFolder folder, RunFolder::Open(scratch / name, ExistingRun::kResume));
  BELFRY_ASSIGN_OR_RETURN(InputSource input, QueueInput(batches, options.seed));
  return Train(trainer, input, folder, options);
}

absl::StatusOr<TrainResult> LoopTest::Run(const std::string& name, const TrainOptions& options) {
  Trainer trainer = NewTrainer(CpuDevices(2), options.seed);
  return Run(name, trainer, options);
}

std::vector<double> LoopTest::Stats(const std::string& name, const std::string& key) const {
  std::vector<double> values;
  const std::string opening = "\"" + key + "\":";
  const std::vector<std::string> lines = absl::StrSplit(scratch.Read(name + "/stats.jsonl"), '\n');
  for (const std::string& line : lines) {
    const size_t at = line.find(opening);
    if (at != std::string::npos) values.push_back(std::stod(line.substr(at + opening.size())));
  }
  return values;
}

CallbackPtr AtStep(int64_t step, const std::function<absl::Status(TrainLoop&)>& action) {
  return EverySteps(1, OnTrigger([=](TrainLoop& loop) {
                      return loop.step() == step ? action(loop) : absl::OkStatus();
                    }));
}

bool SameBits(const std::map<std::string, Tensor>& a, const std::map<std::string, Tensor>& b) {
  return std::ranges::equal(a, b, [](const auto& one, const auto& other) {
    return one.first == other.first && one.second.SameBits(other.second);
  });
}

}  // namespace belfry
