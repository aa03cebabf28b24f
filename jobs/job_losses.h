// The losses of each kind of model, and where a configuration has their keys.
#ifndef BELFRY_JOBS_JOB_LOSSES_H_
#define BELFRY_JOBS_JOB_LOSSES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "belfry/jobs/model.h"

namespace belfry::internal {

inline constexpr char kLossesKey[] = "losses";

// What a trainer is told built it. Errors are shown without it: no line of ours helps the user.
inline constexpr Location kOwnLine = Location::current();

struct JobLoss {
  std::vector<std::string> section;  // The path of its keys.
  LossSpec spec;
  std::string logged_name;
  Optimization optimization;
};

struct JobLosses {
  static JobLosses OfOneCost();
  static JobLosses OfGan();
  static JobLosses Named(const std::vector<LossSpec>& specs);
  static JobLosses Of(const AnyModelDesc& model);

  std::vector<std::string> LoggedNames() const;

  std::vector<JobLoss> all;
  bool can_pretrain = false;
  bool are_named = false;  // Their sections are then within kLossesKey, and set their scopes too.
};

InputSpecs InputsOf(const AnyModelDesc& model);

// Throws GraphError. The model must outlive the trainer.
Trainer MakeTrainer(const AnyModelDesc& model, const JobLosses& losses, int64_t pretrain_steps,
                    const TrainerOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_JOB_LOSSES_H_
