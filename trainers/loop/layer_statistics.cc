// The callback that shows how each layer is doing. A layer is the scope that holds some variables.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/scopes.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/trainers/loop/callbacks.h"
#include "belfry/trainers/phases.h"
#include "belfry/trainers/updates.h"

namespace belfry {
namespace {

std::string LayerOf(const std::string& variable) { return variable.substr(0, variable.rfind('/')); }

class Layers final : public Callback {
 public:
  explicit Layers(int64_t every) : every_(every) {}

  absl::Status SetupGraph(TrainLoop& loop) override {
    if (every_ < 1) return Invalid("layer statistics need a period of 1 or more, not ", every_);
    const Trainer& trainer = loop.trainer();
    probes_.clear();
    layers_.clear();
    for (const Objective& objective : trainer.objectives())
      BELFRY_RETURN_IF_ERROR(AddGradients(trainer.graph(), objective));
    for (const Variable& variable : trainer.graph().variables()) {
      if (variable.role() != VariableRole::kTrainable || variable.primary() != variable) continue;
      layers_[LayerOf(variable.name())].variables.push_back(variable);
    }
    for (const auto& [name, layer] : layers_) {
      const absl::StatusOr<Output> output =
          trainer.graph().FindOutput(absl::StrCat(trainer.towers()[0].name, "/", name, "/output"));
      if (output.ok() && output->rank() >= 2 && IsFloat(output->dtype()))
        AddActivations(trainer.graph(), name, *output);
    }
    return absl::OkStatus();
  }

  absl::Status BeforeStep(TrainLoop& loop) override {
    const int64_t steps_left = (every_ - loop.step() % every_) % every_;
    for (auto& [name, layer] : layers_) {
      if (steps_left + 1 != std::min(layer.period, every_)) continue;
      layer.before.clear();
      for (const Variable& variable : layer.variables) {
        BELFRY_ASSIGN_OR_RETURN(layer.before.emplace_back(),
                                loop.trainer().session().Get(variable));
      }
    }
    if (steps_left > 0) return absl::OkStatus();
    std::vector<Output> values;
    for (const Probe& probe : probes_) {
      if (probe.IsDue(loop.step())) values.push_back(probe.value);
    }
    loop.trainer().Probe(std::move(values));
    return absl::OkStatus();
  }

  absl::Status AfterStep(TrainLoop& loop) override {
    if (loop.step() % every_ != 0) return absl::OkStatus();
    auto value = loop.trainer().probed().begin();
    for (const Probe& probe : probes_) {
      if (probe.IsDue(loop.step())) loop.PutScalar(probe.name, value++->At(0), /*printed=*/false);
    }
    for (auto& [name, layer] : layers_) BELFRY_RETURN_IF_ERROR(PutUpdateRatio(loop, name, layer));
    return absl::OkStatus();
  }

 private:
  struct Probe {
    std::string name;
    Output value;
    const Objective* objective = nullptr;

    bool IsDue(int64_t step) const {
      return objective == nullptr || internal::IsActive(*objective, step);
    }
  };

  struct Weights {
    std::vector<Variable> variables;
    // So many steps in a row hold one update by its most frequent objective.
    int64_t period = std::numeric_limits<int64_t>::max();
    std::vector<Tensor> before;  // Those steps.
  };

  // A stored graph has the nodes already, if its run logged them.
  void AddProbe(const Graph& graph, const std::string& name, absl::FunctionRef<Output()> build,
                const Objective* objective = nullptr) {
    const NameScope named("layer_statistics");
    const int id = graph.data().FindNode("layer_statistics/" + name);
    probes_.push_back(
        {name, id >= 0 ? Output(&graph.data(), id) : Identity(build(), name), objective});
  }

  absl::Status AddGradients(const Graph& graph, const Objective& objective) {
    const std::string key = internal::GradientsKey(objective.name);
    const internal::Collection* const gradients = graph.data().FindCollection(key);
    if (gradients == nullptr) return absl::OkStatus();  // Release 1.0.0 did not store them.
    if (gradients->nodes.size() != gradients->texts.size())
      return Invalid("the graph's collection ", key, " is damaged");
    std::map<std::string, std::vector<Output>> by_layer;
    for (size_t i = 0; i < gradients->nodes.size(); ++i) {
      by_layer[LayerOf(gradients->texts[i])].emplace_back(&graph.data(), gradients->nodes[i]);
    }
    const Optimization& o = objective.optimization;
    for (const auto& [layer, parts] : by_layer) {
      layers_[layer].period = std::min(layers_[layer].period, int64_t{o.period} * o.accumulate);
      const DeviceScope first(parts[0].device());
      const auto norm = [&own = parts] {
        std::vector<Output> squares;
        for (const Output& part : own) {
          const DeviceScope beside(part.device());
          squares.push_back(Cast(Sum(Square(part)), kF64));
        }
        return Sqrt(AddN(squares));
      };
      AddProbe(graph, absl::StrCat("gradient_norm/", objective.name, "/", layer), norm, &objective);
    }
    return absl::OkStatus();
  }

  // A channel is dead if it is positive nowhere in the batch, so that a ReLU would pass no
  // gradient.
  void AddActivations(const Graph& graph, const std::string& layer, const Output& x) {
    const DeviceScope beside(x.device());
    AddProbe(graph, "activation_mean/" + layer, [&] { return Mean(x); });
    AddProbe(graph, "activation_deviation/" + layer, [&] { return Sqrt(Moments(x, {}).variance); });
    AddProbe(graph, "dead_channels/" + layer,
             [&] { return Mean(LessEqual(Max(Reshape(x, {-1, DimOf(x, -1)}), {0}), 0)); });
  }

  static absl::Status PutUpdateRatio(TrainLoop& loop, const std::string& name, Weights& layer) {
    if (layer.before.empty()) return absl::OkStatus();
    double change = 0;
    double size = 0;
    for (size_t i = 0; i < layer.variables.size(); ++i) {
      BELFRY_ASSIGN_OR_RETURN(const Tensor after, loop.trainer().session().Get(layer.variables[i]));
      for (int64_t at = 0; at < after.num_elements(); ++at) {
        const double old = layer.before[i].At(at);
        change += std::pow(after.At(at) - old, 2);
        size += old * old;
      }
    }
    layer.before.clear();
    if (size > 0)
      loop.PutScalar("update_ratio/" + name, std::sqrt(change / size), /*printed=*/false);
    return absl::OkStatus();
  }

  int64_t every_;
  std::vector<Probe> probes_;
  std::map<std::string, Weights> layers_;
};

}  // namespace

CallbackPtr LayerStatistics(int64_t every) { return std::make_shared<Layers>(every); }

}  // namespace belfry
