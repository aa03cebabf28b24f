// plan_costs [--batch N] [WORKLOAD...]: what a step asks of GPUs, read from its plan on simulated
// ones. It needs no card and times nothing. docs/gpu.md has the figures.
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "belfry/backends/cpu/cpu_backend.h"
#include "belfry/backends/gpu/gpu_backend.h"
#include "belfry/backends/simulated/simulated_driver.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/bench/workloads/workloads.h"

namespace belfry::internal {
namespace {

absl::StatusOr<PlanSummary> SummarizeStep(const Workload& workload, int devices,
                                          Precision precision) {
  TrainerOptions options = {CpuDevices(devices)};
  for (DeviceName& device : options.devices) device.kind = "sim";
  const Trainer trainer = TrainerFor(workload, options);
  BELFRY_ASSIGN_OR_RETURN(const RunRequest step, StepOf(workload, trainer));
  // Its cards check nothing, which at these sizes would take the host hours.
  const auto load = [] { return simulated::NewDriver({}); };
  return Session(trainer.graph(), gpu::NewBackend("sim", load, {}, cpu::NewBackend(1)),
                 {.precision = precision})
      .Summarize(step);
}

absl::Status Report(const Workload& workload) {
  BELFRY_ASSIGN_OR_RETURN(const PlanSummary f32, SummarizeStep(workload, 1, Precision::kFloat32));
  BELFRY_ASSIGN_OR_RETURN(const PlanSummary bf16, SummarizeStep(workload, 1, Precision::kBFloat16));
  BELFRY_ASSIGN_OR_RETURN(const PlanSummary eight, SummarizeStep(workload, 8, Precision::kFloat32));
  std::cout << absl::StrFormat(
      R"({"workload": "%s", "batch": %d, "launches": %d, "launches_bf16": %d, "mib_moved": %.1f, )"
      R"("mib_moved_bf16": %.1f, "serial_steps": %d, "transfers_on_8": %d, "collectives_on_8": %d})"
      "\n",
      workload.name, workload.batch_size, f32.launches, bf16.launches, f32.bytes_moved / 0x1p20,
      bf16.bytes_moved / 0x1p20, std::max(f32.serial_steps, bf16.serial_steps), eight.transfers,
      eight.collectives);
  return absl::OkStatus();
}

absl::Status Run(std::vector<std::string> words) {
  int batch = 0;
  if (!words.empty() && words[0] == "--batch") {
    if (words.size() < 2 || !absl::SimpleAtoi(words[1], &batch) || batch < 8) {
      return Invalid("--batch takes a number, of 8 or more");
    }
    words.erase(words.begin(), words.begin() + 2);
  }
  if (words.empty()) words = {"mlp", "dcgan28", "wgan_gp28", "dcgan64", "srgan"};
  const LogCapture quiet([](std::string_view) {});
  for (const std::string& name : words) {
    BELFRY_ASSIGN_OR_RETURN(Workload workload, FindWorkload(name));
    if (batch > 0) workload.batch_size = batch;
    BELFRY_RETURN_IF_ERROR(Report(workload));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace belfry::internal

int main(int argc, char** argv) {
  const absl::Status status = belfry::internal::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
