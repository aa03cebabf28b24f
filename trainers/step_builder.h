// From costs and their gradients to the ops of a training step, for our trainers and for TrainStep.
#ifndef BELFRY_TRAINERS_STEP_BUILDER_H_
#define BELFRY_TRAINERS_STEP_BUILDER_H_

#include <map>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "belfry/trainers/trainer.h"
#include "belfry/trainers/updates.h"

namespace belfry::internal {

struct ObjectiveNodes {
  Output loss;  // Fails its run unless it is finite.
  Operation apply;
  Operation accumulate;  // Empty if every run updates.
  Variable rate_override;
  Output rate;
  std::optional<int64_t> rate_ends_at;
};

struct TrainingGraph {
  Variable global_step;
  Operation advance;
  std::vector<ObjectiveNodes> objectives;
  WeightAverages averages;
};

// Checks the objectives' settings, and fills in their default names.
void CompleteObjectives(std::vector<Objective>& objectives);

// Whether `earlier` updates in every step in which `later` does.
bool AlwaysUpdatesWith(const Optimization& earlier, const Optimization& later);

// Of the current graph. If that has none yet, it is made on `device`.
Variable GlobalStepVariable(const DeviceName& device);

// Builds in the current graph, under optimize/ and on its device, whatever scopes are open.
class StepBuilder {
 public:
  explicit StepBuilder(DeviceName device);

  // Calls `cost` and then `gradients`, in the objective's name scope. `devices` has one for each
  // copy of the variables. `before` runs whenever the objective updates.
  const ObjectiveNodes& Add(const Objective& objective, absl::FunctionRef<Output()> cost,
                            absl::FunctionRef<std::vector<Round>()> gradients,
                            const DeviceList& devices, const std::vector<Operation>& before);
  void AlsoRun(const Operation& operation) { each_step_.push_back(operation); }

  // Throws if a run would make an update that is not due in it, or if no run would make an Assign
  // of the main tower.
  TrainingGraph Finish(const TowerHandle& main_tower, Schedule schedule);

  const DeviceName& device() const { return device_; }
  const Variable& global_step() const { return result_.global_step; }
  const std::vector<Objective>& objectives() const { return objectives_; }

 private:
  struct BuiltUpdate {
    LayerUpdate update;
    Operation operation;
    bool is_caused = false;  // Whether a cost passes through its cause.
  };

  void BuildLayerUpdates();
  Operation RunOf(const Output& loss, std::vector<Operation> writes, std::string_view name);
  void RequireUpdatesDue(const Operation& run, const Optimization& when, std::string_view what,
                         Schedule schedule) const;

  DeviceName device_;
  Output step_;  // As f64.
  std::vector<Objective> objectives_;
  TrainingGraph result_;
  std::vector<BuiltUpdate> layer_updates_;
  std::vector<Operation> each_step_;
  std::map<const Optimizer*, OptimizerHome> homes_;
};

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_STEP_BUILDER_H_
