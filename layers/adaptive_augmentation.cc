#include "belfry/layers/adaptive_augmentation.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "belfry/graph/ancestors.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/tower_context.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::BuildState;
using internal::CurrentGraph;
using internal::Fail;

constexpr double kSignDecay = 0.99;  // Of the average that is logged.

thread_local AdaptiveAugmentation::Impl* innermost = nullptr;

}  // namespace

class AdaptiveAugmentation::Impl {
 public:
  explicit Impl(AdaOptions options)
      : options_(std::move(options)), outer_(std::exchange(innermost, this)) {
    state_->scope_watcher = &watcher_;
  }
  ~Impl() { innermost = outer_; }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void RequireUsed() const {
    if (!has_augmented_) {
      Fail(
          "augmentation found no pictures [batch, height, width, channels] that enter the variable "
          "scope ",
          absl::StrJoin(options_.scopes, " or "));
    }
    if (options_.target > 0 && !has_scores_) {
      Fail(
          "augmentation adapts to the discriminator's scores, but the model uses none of Belfry's "
          "GAN losses. Call AdaptAugmentation(on_real), or set the target to 0.");
    }
  }

  // The probability moves in proportion to the sign's distance from its target. Moving by a fixed
  // step would hold the median of the batches' signs, which in small batches is not their mean.
  void Adapt(const Output& on_real, const std::function<Output()>& margins) {
    TowerContext* const tower = TowerContext::Current();
    if (tower == nullptr || !tower->is_main_training_tower()) return;
    const OwnScope scope;
    const Variable probability = Probability();
    const Variable average = State("real_sign", 0);
    if (!std::exchange(has_scores_, true)) ScalarSummary("real_sign", average);
    const Output sign = Cast(Mean(Sign(margins())), kF32);
    const double rate =
        options_.target > 0
            ? tower->count() / ((1 - options_.target) * static_cast<double>(options_.pictures))
            : 0;
    const Output pictures = on_real.rank() > 0 ? ElementCount({DimOf(on_real, 0)}) : Constant(1);
    const Output change = (sign - options_.target) * pictures * rate;
    tower->AddUpdate({on_real, [=] {
                        const Operation moved =
                            Assign(probability, Clip(probability.Read() + change, 0, 1));
                        return Group({moved, Assign(average, kSignDecay * average.Read() +
                                                                 (1 - kSignDecay) * sign)});
                      }});
  }

 private:
  // For our own variables and ops, whatever scopes the model has open.
  class OwnScope {
   public:
    OwnScope() {
      state_->variable_scope = "ada/";
      state_->name_scope += "ada/";
      state_->sharing = BuildState::Sharing::kEither;
      state_->input_getter = nullptr;
    }

   private:
    internal::StateGuard state_;
  };

  // One call of the discriminator.
  struct Call {
    int first_node = 0;
    Layer augment;
    std::map<int, Output> replacements;  // By node.
  };

  static Variable State(std::string_view name, double initial) {
    return GetVariable(name, {},
                       {.initializer = ConstantInit(initial), .role = VariableRole::kTrainerState});
  }
  Variable Probability() const { return State("probability", options_.probability); }

  bool IsDiscriminators(std::string_view name) const {
    return std::ranges::any_of(options_.scopes,
                               [&](const std::string& scope) { return IsInScope(name, scope); });
  }

  // As opposed to weights, and to what an earlier part of the discriminator has made.
  bool ArePictures(const Output& x) const {
    if (x.rank() != 4 || !IsFloat(x.dtype())) return false;
    const internal::GraphData& graph = CurrentGraph();
    const std::vector<bool> is_needed = internal::AncestorsOf(graph, {x.id()});
    bool varies = x.shape()[0] == kAny;
    for (int id = 0; id <= x.id(); ++id) {
      if (!is_needed[id]) continue;
      const internal::Node& node = graph.node(id);
      if (node.op->kind == OpKind::kRead &&
          IsDiscriminators(Variable(&graph, node.variable).primary().name()))
        return false;
      varies |= node.op->kind == OpKind::kPlaceholder || node.op->kind == OpKind::kRandom;
    }
    return varies;
  }

  Output Augmented(const Output& x, Call& call) {
    if (x.id() >= call.first_node) return x;
    const auto [known, is_new] = call.replacements.try_emplace(x.id(), x);
    if (!is_new || !ArePictures(x)) return known->second;
    const OwnScope scope;
    if (!call.augment) {
      const Output probability = Probability().Read();
      if (!std::exchange(has_augmented_, true)) ScalarSummary("probability", probability);
      call.augment = RandomAugmentation(DimOf(x, 0), Cast(probability, x.dtype()), options_.kinds);
    }
    return known->second = call.augment(x);
  }

  void Enter(BuildState& state) {
    const bool trains = state.tower_context != nullptr && state.tower_context->is_training();
    if (!trains || state.input_getter || !IsDiscriminators(state.variable_scope)) return;
    state.input_getter = std::make_shared<std::function<Output(const Output&)>>(
        [this, call = Call{CurrentGraph().num_nodes()}](const Output& x) mutable {
          return Augmented(x, call);
        });
  }

  AdaOptions options_;
  Impl* outer_;
  std::function<void(BuildState&)> watcher_ = [this](BuildState& state) { Enter(state); };
  internal::StateGuard state_;
  bool has_augmented_ = false;
  bool has_scores_ = false;
};

AdaptiveAugmentation::AdaptiveAugmentation(AdaOptions options, Location location) {
  const CallSite site(location);
  if (!(options.probability >= 0 && options.probability <= 1) ||
      !(options.target >= 0 && options.target < 1) || options.pictures < 1) {
    Fail(
        "augmentation needs a probability from 0 to 1, a target from 0 to below 1, and a positive "
        "number of pictures, not ",
        options.probability, ", ", options.target, " and ", options.pictures);
  }
  impl_ = std::make_unique<Impl>(std::move(options));
}

AdaptiveAugmentation::~AdaptiveAugmentation() = default;

void AdaptiveAugmentation::RequireUsed(Location location) const {
  const CallSite site(location);
  impl_->RequireUsed();
}

void AdaptAugmentation(Input on_real, double threshold) {
  const CallSite site(on_real);
  if (innermost != nullptr) innermost->Adapt(on_real, [&] { return on_real - threshold; });
}

void AdaptAugmentation(Input on_real, const Output& on_fake) {
  const CallSite site(on_real);
  if (innermost == nullptr) return;
  innermost->Adapt(on_real, [&] {
    const Output real = Mean(on_real);
    return on_real - (real + Mean(on_fake)) * 0.5;
  });
}

}  // namespace belfry
