#include <algorithm>
#include <chrono>
#include <fstream>

#include "absl/strings/str_format.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/cli/choices.h"
#include "belfry/cli/commands.h"
#include "belfry/cli/profile_report.h"
#include "belfry/cli/workloads.h"
#include "belfry/runtime/cluster.h"
#include "belfry/runtime/network.h"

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

absl::StatusOr<DeviceList> ChooseDevices(const BenchArguments& arguments, int64_t batch_size,
                                         const Cluster* cluster) {
  const int usual = cluster != nullptr ? cluster->size() : 2;
  absl::StatusOr<DeviceList> devices = CpuDevices(arguments.towers > 0 ? arguments.towers : usual);
  if (!arguments.devices.empty()) devices = ParseDeviceList(arguments.devices);
  BELFRY_RETURN_IF_ERROR(WrongCall(devices.status()));
  if (std::ssize(*devices) <= batch_size) return devices;
  return WrongCall(Invalid(devices->size(), " towers are more than the ", batch_size,
                           " samples in a batch of ", arguments.workload));
}

std::string DtypeInUse(Trainer& trainer, const std::string& wanted) {
  return trainer.session().precision() == Precision::kFloat32 ? kDtypeNames[0] : wanted;
}

}  // namespace

absl::Status RunBench(const BenchArguments& arguments, const Cluster* cluster) {
  const absl::StatusOr<Workload> found = FindWorkload(arguments.workload);
  BELFRY_RETURN_IF_ERROR(WrongCall(found.status()));
  Workload workload = *found;
  if (arguments.batch > 0) workload.batch_size = arguments.batch;
  BELFRY_ASSIGN_OR_RETURN(const DeviceList devices,
                          ChooseDevices(arguments, workload.batch_size, cluster));
  const Datapoint batch = RandomBatch(workload, devices);

  const auto start = std::chrono::steady_clock::now();
  const SessionOptions session{
      .gpu = {.autotune = arguments.autotune},
      .precision = Chosen<Precision>(kDtypeNames, arguments.dtype),
      .cluster = cluster,
      .mpi = {Chosen<MpiOptions::Reduction>(kReductionNames, arguments.reduction),
              Chosen<bool>(kWireNames, arguments.wire)}};
  Trainer trainer = TrainerFor(workload, {.devices = devices, .session = session}, kOwnLine);
  BELFRY_RETURN_IF_ERROR(OpenDevices(trainer.session()));
  BELFRY_RETURN_IF_ERROR(trainer.Step(batch));
  const std::chrono::duration<double> first_step = std::chrono::steady_clock::now() - start;
  const int timed_steps = arguments.steps > 0 ? arguments.steps : workload.steps;
  BELFRY_ASSIGN_OR_RETURN(const double step,
                          MedianStepSeconds(trainer, batch, kWarmUpSteps - 1, timed_steps));
  BELFRY_ASSIGN_OR_RETURN(const double memory, PeakResidentMib());
  const int64_t sent =
      cluster != nullptr ? cluster->network().bytes_sent() / (kWarmUpSteps + timed_steps) : 0;
  if (arguments.profile) {
    const int steps = std::min(kProfiledSteps, timed_steps);
    trainer.session().StartProfile();
    for (int i = 0; i < steps; ++i) BELFRY_RETURN_IF_ERROR(trainer.Step(batch));
    if (!IsChief(cluster)) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(ReportProfile(trainer.session().StopProfile(), steps,
                                         "train_log/bench-" + workload.name + ".trace.json"));
  }
  if (!IsChief(cluster)) return absl::OkStatus();
  return PrintResult(absl::StrFormat(
      R"({"workload": "%s", "batch": %d, "towers": %d, "dtype": "%s", "steps": %d, "images_per_s": %.2f, )"
      R"("step_ms": %.3f, "first_step_s": %.3f, "peak_rss_mib": %.1f, "processes": %d, "sent_bytes_per_step": %d})"
      "\n",
      workload.name, workload.batch_size, devices.size(), DtypeInUse(trainer, arguments.dtype),
      timed_steps, workload.batch_size / step, 1000 * step, first_step.count(), memory,
      cluster != nullptr ? cluster->size() : 1, sent));
}

}  // namespace belfry::internal
