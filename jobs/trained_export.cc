#include "belfry/jobs/trained_export.h"

#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/graph/scopes.h"
#include "belfry/jobs/job_devices.h"
#include "belfry/jobs/job_task.h"
#include "belfry/serving/export_file.h"
#include "belfry/tasks/class_names.h"
#include "belfry/tasks/output.h"
#include "belfry/tasks/pictures/picture_task.h"

namespace belfry::internal {
namespace {

// Gives the outputs their names again, in a scope that no node of an export has.
TowerHandle TowerOf(const FrozenGraph& frozen) {
  constexpr char kName[] = "(export)";
  const GraphScope scope(frozen.graph);
  const NameScope named(kName);
  for (const auto& [name, value] : frozen.outputs) {
    const DeviceScope beside(value.device());
    Identity(value, name);
  }
  return {
      .name = kName, .is_training = false, .inputs = frozen.inputs, .graph = &frozen.graph.data()};
}

}  // namespace

absl::StatusOr<DeviceName> DeviceForExport(const RunArguments& arguments) {
  std::vector<Override> overrides = arguments.overrides;
  BELFRY_ASSIGN_OR_RETURN(const DeviceList devices, ChooseDevices(overrides));
  if (overrides.empty() && arguments.checkpoint.empty()) return devices[0];
  return WrongCall(
      Invalid(arguments.folder, " is no run's folder, so it has neither keys nor checkpoints"));
}

absl::StatusOr<TrainedExport> LoadExport(const RunArguments& arguments) {
  const std::string& file = arguments.folder;
  BELFRY_ASSIGN_OR_RETURN(const DeviceName device, DeviceForExport(arguments));
  BELFRY_ASSIGN_OR_RETURN(const FrozenGraph frozen, ReadExport(file, device));
  const TowerHandle tower = TowerOf(frozen);
  auto session = std::make_unique<Session>(NewSession(frozen.graph, {.gpu = {.tf32 = false}}));
  BELFRY_RETURN_IF_ERROR(OpenDevices(*session));
  if (device != Cpu(0)) Log(absl::StrCat("Running on ", device, "."));

  const InputSpecs inputs = InputSpecsOf(frozen);
  const TaskNotes& notes = frozen.notes;
  const std::shared_ptr<Task> task =
      TaskOf({notes.contains(kTaskNote) ? notes.at(kTaskNote) : kPictureTask}, nullptr);
  const absl::StatusOr<std::vector<std::string>> class_names = ClassNamesIn(notes);
  BELFRY_RETURN_IF_ERROR(WithContext(class_names.status(), file));
  BELFRY_RETURN_IF_ERROR(WithContext(task->Recall(notes), file));
  TaskModel model{
      .name = file,
      .inference = {*session, inputs, {tower}},
      .request = {.inputs = inputs},
      .class_names = *class_names,
      .notes = notes,
      .open = [](DataSplit) { return absl::FailedPreconditionError("an export has no data"); }};
  return TrainedExport{frozen, std::move(session), task, std::move(model)};
}

}  // namespace belfry::internal
