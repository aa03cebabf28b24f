#include "belfry/bench/workloads/workloads.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_join.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/bench/workloads/gans.h"
#include "belfry/bench/workloads/stylegan2.h"
#include "belfry/bench/workloads/zoo.h"
#include "belfry/trainers/batch_split.h"

namespace belfry::internal {

absl::StatusOr<Workload> FindWorkload(std::string_view name) {
  std::vector<std::string> names;
  for (const auto family : {Gans, StyleGans, Zoo}) {
    for (Workload& workload : family()) {
      if (workload.name == name) return std::move(workload);
      names.push_back(workload.name);
    }
  }
  return Invalid("the workload must be one of ", absl::StrJoin(names, ", "), ", not ",
                 Quoted(name));
}

Trainer TrainerFor(const Workload& workload, const TrainerOptions& options, Location location) {
  if (workload.model) return MakeTrainer(*workload.model, {workload.optimizer}, options, location);
  if (workload.alternating) {
    TrainerOptions in_turn = options;
    in_turn.schedule = Schedule::kAlternating;
    return MakeTrainer(*workload.alternating, workload.objectives, in_turn, location);
  }
  const auto adam = [] { return Optimization{.optimizer = Adam(2e-4, {.beta1 = 0.5})}; };
  Trainer trainer = MakeTrainer(*workload.gan, {adam(), adam()}, options, location);
  trainer.TakePixelsAsBytes();
  return trainer;
}

Datapoint RandomBatch(const Workload& workload, const DeviceList& devices) {
  RandomStream random(0);
  Datapoint batch;
  for (InputSpec input : workload.gan     ? workload.gan->Inputs()
                         : workload.model ? workload.model->Inputs()
                                          : workload.alternating->Inputs()) {
    input.shape[0] = workload.batch_size;
    if (const int64_t limit = workload.gan ? 0 : workload.limits[batch.size()]; limit > 0) {
      Tensor numbers(kI32, input.shape);
      for (int32_t& value : numbers.values<int32_t>()) value = random.Below(limit);
      batch.push_back(numbers.Cast(input.dtype));
      continue;
    }
    if (workload.gan && HasGpus(devices)) {
      for (uint8_t& value : batch.emplace_back(kU8, input.shape).values<uint8_t>()) {
        value = random.Below(256);
      }
      continue;
    }
    for (float& value : batch.emplace_back(kF32, input.shape).values<float>()) {
      value = random.Uniform(-1, 1);
    }
  }
  return batch;
}

absl::StatusOr<RunRequest> StepOf(const Workload& workload, const Trainer& trainer) {
  RunRequest step;
  for (const Objective& objective : trainer.objectives()) {
    BELFRY_ASSIGN_OR_RETURN(step.fetches.emplace_back(),
                            trainer.graph().FindOutput("optimize/" + objective.loss_name));
    BELFRY_ASSIGN_OR_RETURN(step.targets.emplace_back(),
                            trainer.graph().FindOperation("optimize/" + objective.op_name));
  }
  BELFRY_ASSIGN_OR_RETURN(step.targets.emplace_back(),
                          trainer.graph().FindOperation("optimize/advance"));
  SplitBatch(RandomBatch(workload, {trainer.towers()[0].inputs[0].device()}), workload.batch_size,
             trainer.towers(), step.feeds);
  for (Feed& feed : step.feeds) feed.is_pixels = feed.value.dtype() == kU8;
  return step;
}

absl::StatusOr<double> MedianStepSeconds(Trainer& trainer, const Datapoint& batch,
                                         int untimed_steps, int timed_steps, int cycle) {
  const auto again = [&](Datapoint& next) {
    next = batch;
    return absl::OkStatus();
  };
  const Trainer::BatchPreview preview = [&] { return &batch; };
  for (int i = 0; i < untimed_steps; ++i) BELFRY_RETURN_IF_ERROR(trainer.Step(again, {}, preview));
  const int length = timed_steps % cycle == 0 ? cycle : timed_steps;
  std::vector<double> times(timed_steps / length);
  for (double& seconds : times) {
    const auto before = std::chrono::steady_clock::now();
    for (int i = 0; i < length; ++i) BELFRY_RETURN_IF_ERROR(trainer.Step(again, {}, preview));
    seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - before).count() / length;
  }
  return MedianOf(times);
}

double MedianOf(std::vector<double> times) {
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

}  // namespace belfry::internal
