#include "belfry/serving/predictor.h"

#include <atomic>

#include "belfry/base/status.h"
#include "belfry/serving/export_file.h"
#include "belfry/serving/session_pool.h"

namespace belfry {
namespace {

constexpr int kMaxPlans = 8;  // Of each session.

}  // namespace

struct Predictor::Model {
  Model(internal::FrozenGraph graph, const PredictorOptions& options)
      : frozen(std::move(graph)),
        sessions(frozen.graph, options.device,
                 {.threads_per_device = options.threads,
                  .max_plans = kMaxPlans,
                  .precision = options.precision}) {}

  internal::FrozenGraph frozen;
  internal::SessionPool sessions;
  std::atomic<int64_t> calls = 0;  // Random ops draw by it.
  InputSpecs inputs;
  InputSpecs outputs;
};

absl::StatusOr<Predictor> Predictor::Load(const std::filesystem::path& path,
                                          const PredictorOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(const internal::FrozenGraph frozen,
                          internal::ReadExport(path, options.device));
  const auto model = std::make_shared<Model>(frozen, options);
  BELFRY_RETURN_IF_ERROR(model->sessions.Initialize());
  model->inputs = InputSpecsOf(frozen);
  for (const auto& [name, value] : frozen.outputs)
    model->outputs.push_back({name, value.dtype(), value.shape()});
  return Predictor(model);
}

const InputSpecs& Predictor::inputs() const { return model_->inputs; }
const InputSpecs& Predictor::outputs() const { return model_->outputs; }
const std::map<std::string, std::string>& Predictor::notes() const { return model_->frozen.notes; }

absl::StatusOr<std::vector<Tensor>> Predictor::Run(const Datapoint& inputs) const {
  const internal::FrozenGraph& frozen = model_->frozen;
  if (inputs.size() != frozen.inputs.size()) {
    return Invalid("the model takes ", frozen.inputs.size(), " inputs, not ", inputs.size());
  }
  RunRequest request = internal::RequestFor(frozen, inputs);
  request.run_count = model_->calls++;
  return model_->sessions.Run(request);
}

}  // namespace belfry
