// The kinds of model, and their trainers under tensorpack's names. A model must outlive
// its trainer. Each trainer throws GraphError if the model cannot be built.
#ifndef BELFRY_TRAINERS_MODELS_H_
#define BELFRY_TRAINERS_MODELS_H_

#include <map>
#include <string>
#include <vector>

#include "belfry/layers/gan_losses.h"
#include "belfry/trainers/trainer.h"

namespace belfry {

// A model with one cost, minimized over all trainable variables by optimize/op_min. Its objective
// and its loss are called "cost".
class ModelDesc {
 public:
  virtual ~ModelDesc() = default;
  virtual InputSpecs Inputs() const = 0;
  // Builds one tower.
  virtual Output BuildGraph(const TowerInputs& in) const = 0;
};

// Its objectives are "g" and "d", with the ops optimize/g_op and optimize/d_op. To have samples
// drawn, name the generated images: Generator(z) | Named("samples").
class GanModelDesc {
 public:
  virtual ~GanModelDesc() = default;
  virtual InputSpecs Inputs() const = 0;
  // Builds one tower.
  virtual GanLosses BuildGraph(const TowerInputs& in) const = 0;

  virtual std::string generator_scope() const { return "gen"; }
  virtual std::string discriminator_scope() const { return "discrim"; }
};

// What a model says of one of its losses. A configuration may change all but the name.
struct LossSpec {
  std::string name;                 // Of its objective. It is logged as <name>_loss.
  std::vector<std::string> scopes;  // Of the variables that minimize it; all, if there is none.
  int period = 1;
  int phase = 0;
  // An earlier loss, whose optimizer it shares with its rate and its state.
  std::string optimizer_of;
  bool is_adversarial = false;  // Its optimizer then has a GAN's defaults.
};

using NamedLosses = std::map<std::string, Output>;

// A model with any number of losses.
class MultiLossModelDesc {
 public:
  virtual ~MultiLossModelDesc() = default;
  virtual InputSpecs Inputs() const = 0;
  // In the order of their updates.
  virtual std::vector<LossSpec> Losses() const = 0;
  // Builds one tower.
  virtual NamedLosses BuildGraph(const TowerInputs& in) const = 0;
};

struct GanOptimization {
  Optimization generator;
  Optimization discriminator;
  // In these first steps only the generator trains, on the tower's scalar named "pretrain_loss":
  // a third objective, "pretrain", which shares the generator's optimizer.
  int64_t pretrain_steps = 0;
};

// With any options. Under Schedule::kSimultaneous a GAN's d_op depends on g_op; under kAlternating
// the discriminator runs first.
Trainer MakeTrainer(const ModelDesc& model, Optimization optimization,
                    const TrainerOptions& options, Location location = Location::current());
Trainer MakeTrainer(const GanModelDesc& model, GanOptimization optimization,
                    const TrainerOptions& options, Location location = Location::current());
// With an objective of each loss's name. They stand in for Losses().
Trainer MakeTrainer(const MultiLossModelDesc& model, std::vector<Objective> objectives,
                    const TrainerOptions& options, Location location = Location::current());

// One tower.
Trainer SimpleTrainer(const ModelDesc& model, Optimization optimization,
                      const DeviceName& device = Cpu(0), const SessionOptions& session = {},
                      Location location = Location::current());
// Shared variables; the towers' costs averaged.
Trainer MultiGpuTrainer(const ModelDesc& model, Optimization optimization,
                        const DeviceList& devices, const SessionOptions& session = {},
                        Location location = Location::current());
// Shared variables; gradients averaged where each variable lives.
Trainer SyncMultiGpuParameterServerTrainer(const ModelDesc& model, Optimization optimization,
                                           const DeviceList& devices,
                                           const SessionOptions& session = {},
                                           Location location = Location::current());
// A copy of the variables for each tower; gradients all-reduced.
Trainer SyncMultiGpuReplicatedTrainer(const ModelDesc& model, Optimization optimization,
                                      const DeviceList& devices, const SessionOptions& session = {},
                                      Location location = Location::current());
// Shared variables; each tower's gradient, times 1/N, applied in turn.
Trainer AsyncMultiGpuTrainer(const ModelDesc& model, Optimization optimization,
                             const DeviceList& devices, const SessionOptions& session = {},
                             Location location = Location::current());

// One tower; one forward pass for both updates.
Trainer GanTrainer(const GanModelDesc& model, GanOptimization optimization,
                   const DeviceName& device = Cpu(0), const SessionOptions& session = {},
                   Location location = Location::current());
// The same with shared variables and the towers' costs averaged.
Trainer MultiGpuGanTrainer(const GanModelDesc& model, GanOptimization optimization,
                           const DeviceList& devices, const SessionOptions& session = {},
                           Location location = Location::current());
// The discriminator's run and then the generator's, each on a fresh batch and at its own period.
Trainer SeparateGanTrainer(const GanModelDesc& model, GanOptimization optimization,
                           const DeviceList& devices = {Cpu(0)}, const SessionOptions& session = {},
                           Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_TRAINERS_MODELS_H_
