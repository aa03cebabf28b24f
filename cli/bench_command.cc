#include <algorithm>
#include <chrono>
#include <fstream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/cli/commands.h"
#include "belfry/cli/profile_report.h"
#include "belfry/cli/workloads.h"

namespace belfry::internal {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Not getrusage's figure, which counts the parent's memory from before exec.
absl::StatusOr<double> PeakResidentMib() {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kib) return kib / 1024;
  }
  return absl::UnavailableError("cannot read the peak memory from /proc/self/status");
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

absl::StatusOr<Workload> FindWorkload(const std::string& name) {
  std::vector<std::string> names;
  for (Workload& workload : Workloads()) {
    if (workload.name == name) return std::move(workload);
    names.push_back(workload.name);
  }
  return WrongCall(
      Invalid("the workload must be one of ", absl::StrJoin(names, ", "), ", not ", Quoted(name)));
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
  BELFRY_ASSIGN_OR_RETURN(const Workload workload, FindWorkload(arguments.workload));
  BELFRY_ASSIGN_OR_RETURN(const DeviceList devices, ChooseDevices(arguments, workload.batch_size));
  const Datapoint batch = RandomBatch(workload);

  const Clock::time_point start = Clock::now();
  const auto adam = [] { return Optimization{.optimizer = Adam(2e-4, {.beta1 = 0.5})}; };
  Trainer trainer = MultiGpuGanTrainer(*workload.model, {adam(), adam()}, devices, {}, kOwnLine);
  BELFRY_RETURN_IF_ERROR(OpenDevices(trainer.session()));
  BELFRY_RETURN_IF_ERROR(trainer.Step(batch));
  const double first_step = SecondsSince(start);
  for (int i = 1; i < kWarmUpSteps; ++i) BELFRY_RETURN_IF_ERROR(trainer.Step(batch));

  std::vector<double> times(arguments.steps > 0 ? arguments.steps : workload.steps);
  for (double& seconds : times) {
    const Clock::time_point before = Clock::now();
    BELFRY_RETURN_IF_ERROR(trainer.Step(batch));
    seconds = SecondsSince(before);
  }
  const double step = Median(times);
  BELFRY_ASSIGN_OR_RETURN(const double memory, PeakResidentMib());
  if (arguments.profile) {
    const int steps = std::min<int>(kProfiledSteps, std::ssize(times));
    trainer.session().StartProfile();
    for (int i = 0; i < steps; ++i) BELFRY_RETURN_IF_ERROR(trainer.Step(batch));
    BELFRY_RETURN_IF_ERROR(ReportProfile(trainer.session().StopProfile(), steps,
                                         "train_log/bench-" + workload.name + ".trace.json"));
  }
  return PrintResult(absl::StrFormat(
      R"({"workload": "%s", "towers": %d, "dtype": "f32", "steps": %d, "images_per_s": %.2f, )"
      R"("step_ms": %.3f, "first_step_s": %.3f, "peak_rss_mib": %.1f})"
      "\n",
      workload.name, devices.size(), times.size(), workload.batch_size / step, 1000 * step,
      first_step, memory));
}

}  // namespace belfry::internal
