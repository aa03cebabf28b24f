#include "belfry/tests/reference/replayer.h"

#include <vector>

#include "belfry/base/status.h"
#include "belfry/tests/reference/models.h"

namespace belfry::replay {
namespace {

TrainerOptions OptionsOf(const Settings& settings, const SessionOptions& session) {
  TrainerOptions options{.devices = CpuDevices(settings.towers), .session = session};
  for (DeviceName& device : options.devices) device.kind = settings.device_kind;
  const std::string& trainer = settings.trainer;
  if (trainer == "separate_gan") options.schedule = Schedule::kAlternating;
  if (trainer == "replicated") options.replication = Replication::kCopied;
  if (trainer == "replicated" || trainer == "parameter_server") {
    options.aggregation = Aggregation::kAverageGradients;
  }
  if (trainer == "async") options.aggregation = Aggregation::kAsync;
  return options;
}

absl::StatusOr<Tensor> Find(const NamedTensors& tensors, std::string_view file,
                            const std::string& name, const TensorType& type) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) return Invalid(file, " lacks \"", name, "\"");
  if (found->second.type() != type) {
    return Invalid(file, " has \"", name, "\" as ", found->second.type(),
                   ", but case.json makes it ", type);
  }
  return found->second;
}

}  // namespace

Replayer::Replayer(const Settings& settings, const SessionOptions& session)
    : settings_(settings),
      gan_(settings.model == "dorefa" ? nullptr : std::make_unique<Gan>(settings)),
      classifier_(gan_ ? nullptr : std::make_unique<Dorefa>(settings)),
      trainer_(
          gan_ ? MakeTrainer(*gan_, {{settings.optimizer}, {settings.optimizer}},
                             OptionsOf(settings, session))
               : MakeTrainer(*classifier_, {settings.optimizer}, OptionsOf(settings, session))) {}

absl::StatusOr<NamedTensors> Replayer::Run(const NamedTensors& start, const NamedTensors& batches) {
  BELFRY_RETURN_IF_ERROR(Load(start));
  int64_t run = 0;
  const auto next_batch = [&](Datapoint& batch) { return GlobalBatch(batches, run++, batch); };
  for (int64_t step = 0; step < settings_.steps; ++step) {
    BELFRY_RETURN_IF_ERROR(WithContext(trainer_.Step(next_batch), "step ", step + 1));
  }
  NamedTensors result;
  for (const Variable& variable : trainer_.graph().variables()) {
    if (variable.role() != VariableRole::kTrainerState && variable.primary() == variable) {
      BELFRY_ASSIGN_OR_RETURN(result[variable.name()], trainer_.session().Get(variable));
    }
  }
  return result;
}

absl::Status Replayer::Load(const NamedTensors& start) {
  constexpr std::string_view kFile = "start.safetensors";
  for (const Variable& variable : trainer_.graph().variables()) {
    if (variable.role() == VariableRole::kTrainable && variable.primary() == variable) {
      BELFRY_RETURN_IF_ERROR(Find(start, kFile, variable.name(), variable.type()).status());
    }
  }
  for (const auto& [name, value] : start) {
    const absl::StatusOr<Variable> variable = trainer_.graph().FindVariable(name);
    BELFRY_RETURN_IF_ERROR(WithContext(variable.status(), kFile));
    BELFRY_RETURN_IF_ERROR(WithContext(trainer_.session().Set(*variable, value), kFile));
  }
  return absl::OkStatus();
}

absl::Status Replayer::GlobalBatch(const NamedTensors& batches, int64_t run,
                                   Datapoint& batch) const {
  batch.clear();
  for (const InputSpec& input : trainer_.inputs()) {
    TensorType type{input.dtype, input.shape};
    type.shape[0] = settings_.batch;
    std::vector<std::byte> bytes;
    for (int tower = 0; tower < settings_.towers; ++tower) {
      const std::string name = absl::StrCat(run * settings_.towers + tower, "/", input.name);
      BELFRY_ASSIGN_OR_RETURN(const Tensor part, Find(batches, "batches.safetensors", name, type));
      bytes.insert(bytes.end(), part.bytes().begin(), part.bytes().end());
    }
    type.shape[0] *= settings_.towers;
    batch.push_back(Tensor::FromBytes(type, bytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<NamedTensors> Replay(const Case& recorded, const SessionOptions& session) {
  try {
    return Replayer(recorded.settings, session).Run(recorded.start, recorded.batches);
  } catch (const GraphError& error) {
    return Invalid("case.json describes no model that can be built: ", error.what());
  }
}

}  // namespace belfry::replay
