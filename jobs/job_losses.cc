#include "belfry/jobs/job_losses.h"

#include <utility>
#include <variant>

#include "absl/functional/overload.h"

namespace belfry::internal {

JobLosses JobLosses::OfOneCost() { return {.all = {{{"optimization"}, {.name = "cost"}, "cost"}}}; }

JobLosses JobLosses::OfGan() {
  return {.all = {{{"generator"}, {.name = "g", .is_adversarial = true}, "g_loss"},
                  {{"discriminator"}, {.name = "d", .is_adversarial = true}, "d_loss"}},
          .can_pretrain = true};
}

JobLosses JobLosses::Named(const std::vector<LossSpec>& specs) {
  JobLosses losses{.are_named = true};
  for (const LossSpec& spec : specs) {
    losses.all.push_back({{kLossesKey, spec.name}, spec, spec.name + "_loss"});
  }
  return losses;
}

JobLosses JobLosses::Of(const AnyModelDesc& model) {
  const absl::Overload of{[](const ModelDesc&) { return OfOneCost(); },
                          [](const GanModelDesc&) { return OfGan(); },
                          [](const MultiLossModelDesc& any) { return Named(any.Losses()); }};
  return std::visit([&](const auto& pointer) { return of(*pointer); }, model);
}

std::vector<std::string> JobLosses::LoggedNames() const {
  std::vector<std::string> names;
  for (const JobLoss& loss : all) names.push_back(loss.logged_name);
  return names;
}

InputSpecs InputsOf(const AnyModelDesc& model) {
  return std::visit([](const auto& any) { return any->Inputs(); }, model);
}

Trainer MakeTrainer(const AnyModelDesc& model, const JobLosses& losses, int64_t pretrain_steps,
                    const TrainerOptions& options) {
  const std::vector<JobLoss>& all = losses.all;
  const absl::Overload make{
      [&](const ModelDesc& one) {
        return belfry::MakeTrainer(one, all[0].optimization, options, kOwnLine);
      },
      [&](const GanModelDesc& gan) {
        return belfry::MakeTrainer(gan, {all[0].optimization, all[1].optimization, pretrain_steps},
                                   options, kOwnLine);
      },
      [&](const MultiLossModelDesc& any) {
        std::vector<Objective> objectives;
        for (const JobLoss& loss : all) {
          objectives.push_back({loss.spec.name, loss.spec.scopes, loss.optimization});
        }
        return belfry::MakeTrainer(any, std::move(objectives), options, kOwnLine);
      }};
  return std::visit([&](const auto& pointer) { return make(*pointer); }, model);
}

}  // namespace belfry::internal
