// time_workload WORKLOAD BATCH DEVICES STEPS: as `belfry bench`, at any batch size.
#include <iostream>

#include "absl/strings/numbers.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/workloads.h"

namespace belfry::internal {
namespace {

constexpr int kUntimedSteps = 3;

absl::Status Time(std::span<char* const> words) {
  int batch_size = 0;
  int steps = 0;
  if (words.size() != 4 || !absl::SimpleAtoi(words[1], &batch_size) ||
      !absl::SimpleAtoi(words[3], &steps) || batch_size < 1 || steps < 1) {
    return Invalid("usage: time_workload WORKLOAD BATCH DEVICES STEPS");
  }
  BELFRY_ASSIGN_OR_RETURN(Workload workload, FindWorkload(words[0]));
  BELFRY_ASSIGN_OR_RETURN(const DeviceList devices, ParseDeviceList(words[2]));
  workload.batch_size = batch_size;
  const LogCapture only_warnings([](std::string_view message) {
    if (message.starts_with("Warning")) std::cerr << message << "\n";
  });
  Trainer trainer = TrainerFor(workload, {.devices = devices});
  BELFRY_ASSIGN_OR_RETURN(const double seconds,
                          MedianStepSeconds(trainer, RandomBatch(workload), kUntimedSteps, steps));
  std::cout << "{\"images_per_s\": " << batch_size / seconds << "}\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace belfry::internal

int main(int argc, char** argv) {
  const absl::Status status = belfry::internal::Time({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
