#include "belfry/jobs/freezing.h"

#include "belfry/base/log.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

constexpr char kStateName[] = "fine_tune/freeze";

// Exact in a double, and 0 for nothing.
double FingerprintOf(const std::string& pattern) {
  return pattern.empty() ? 0 : static_cast<double>(DeriveKey(0, pattern) >> 12 | 1);
}

class Recorder final : public Callback {
 public:
  explicit Recorder(double fingerprint) : fingerprint_(fingerprint) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    if (fingerprint_ != 0) loop.Remember(kStateName, fingerprint_);
    return absl::OkStatus();
  }

 private:
  double fingerprint_;
};

}  // namespace

bool ThawsOnTheWay(const Job& job) {
  return !job.trainer.freeze.empty() && job.freeze_until > 0 && job.freeze_until < job.loop.steps;
}

CallbackPtr FreezeRecorder(const Job& job) {
  return std::make_shared<Recorder>(FingerprintOf(job.trainer.freeze));
}

absl::Status RestartOptimizersIfThawed(const Job& job, Session& session, Checkpoint& checkpoint) {
  const auto noted = checkpoint.state.extract(kStateName);
  if ((noted ? noted.mapped() : 0) == FingerprintOf(job.trainer.freeze)) return absl::OkStatus();
  Log("Other variables are frozen than before, so the optimizers' state starts afresh.");
  const auto restarts = [&](const std::string& name) {
    if (name.starts_with("optimize/")) return !name.ends_with("/rate_override");
    return name.ends_with("/EMA") &&
           session.graph().FindVariable(name.substr(0, name.rfind('/'))).ok();
  };
  std::erase_if(checkpoint.variables, [&](const auto& entry) { return restarts(entry.first); });
  for (const Variable& variable : session.graph().variables()) {
    if (variable.primary() != variable || !restarts(variable.name())) continue;
    BELFRY_ASSIGN_OR_RETURN(checkpoint.variables[variable.name()], session.Get(variable));
  }
  return absl::OkStatus();
}

}  // namespace belfry::internal
