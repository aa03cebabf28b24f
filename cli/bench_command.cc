#include <algorithm>
#include <chrono>
#include <fstream>

#include "absl/strings/str_format.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/cli/commands.h"
#include "belfry/cli/profile_report.h"
#include "belfry/cli/workloads.h"

namespace belfry::internal {
namespace {

// Not getrusage's figure, which counts the parent's memory from before exec.
absl::StatusOr<double> PeakResidentMib() {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kib) return kib / 1024;
  }
  return absl::UnavailableError("cannot read the peak memory from /proc/self/status");
}

absl::StatusOr<DeviceList> ChooseDevices(const BenchArguments& arguments, int64_t batch_size) {
  absl::StatusOr<DeviceList> devices = CpuDevices(arguments.towers);
  if (!arguments.devices.empty()) devices = ParseDeviceList(arguments.devices);
  BELFRY_RETURN_IF_ERROR(WrongCall(devices.status()));
  if (std::ssize(*devices) <= batch_size) return devices;
  return WrongCall(Invalid(devices->size(), " towers are more than the ", batch_size,
                           " samples in a batch of ", arguments.workload));
}

}  // namespace

absl::Status RunBench(const BenchArguments& arguments) {
  if (arguments.dtype != "f32") {
    return WrongCall(Invalid("--dtype ", Quoted(arguments.dtype),
                             " is not supported: Belfry trains in f32 only"));
  }
  const absl::StatusOr<Workload> found = FindWorkload(arguments.workload);
  BELFRY_RETURN_IF_ERROR(WrongCall(found.status()));
  const Workload& workload = *found;
  BELFRY_ASSIGN_OR_RETURN(const DeviceList devices, ChooseDevices(arguments, workload.batch_size));
  const Datapoint batch = RandomBatch(workload);

  const auto start = std::chrono::steady_clock::now();
  Trainer trainer = TrainerFor(workload, {.devices = devices}, kOwnLine);
  BELFRY_RETURN_IF_ERROR(OpenDevices(trainer.session()));
  BELFRY_RETURN_IF_ERROR(trainer.Step(batch));
  const std::chrono::duration<double> first_step = std::chrono::steady_clock::now() - start;
  const int timed_steps = arguments.steps > 0 ? arguments.steps : workload.steps;
  BELFRY_ASSIGN_OR_RETURN(const double step,
                          MedianStepSeconds(trainer, batch, kWarmUpSteps - 1, timed_steps));
  BELFRY_ASSIGN_OR_RETURN(const double memory, PeakResidentMib());
  if (arguments.profile) {
    const int steps = std::min(kProfiledSteps, timed_steps);
    trainer.session().StartProfile();
    for (int i = 0; i < steps; ++i) BELFRY_RETURN_IF_ERROR(trainer.Step(batch));
    BELFRY_RETURN_IF_ERROR(ReportProfile(trainer.session().StopProfile(), steps,
                                         "train_log/bench-" + workload.name + ".trace.json"));
  }
  return PrintResult(absl::StrFormat(
      R"({"workload": "%s", "towers": %d, "dtype": "f32", "steps": %d, "images_per_s": %.2f, )"
      R"("step_ms": %.3f, "first_step_s": %.3f, "peak_rss_mib": %.1f})"
      "\n",
      workload.name, devices.size(), timed_steps, workload.batch_size / step, 1000 * step,
      first_step.count(), memory));
}

}  // namespace belfry::internal
