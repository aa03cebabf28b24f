// Where the numbers and pictures of a run go.
#ifndef BELFRY_TRAINERS_LOOP_MONITORS_H_
#define BELFRY_TRAINERS_LOOP_MONITORS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "belfry/trainers/loop/callback.h"

namespace belfry {

// All that one step reported. If there is any scalar, the losses and gauges are among them.
struct StepRecord {
  struct Scalar {
    std::string name;
    double value;
    bool printed;
  };

  std::vector<Scalar> scalars;
  std::vector<std::pair<std::string, Tensor>> images;
  std::vector<std::pair<std::string, Tensor>> histograms;
  Throughput throughput;  // Since the previous record with scalars.
};

// An error stops the run.
class Monitor {
 public:
  virtual ~Monitor() = default;

  // The run goes on after loop.step(): what an earlier start recorded beyond that is void. This is
  // called only once the first step has succeeded, so that a false start leaves no trace.
  virtual absl::Status Begin(TrainLoop&) { return absl::OkStatus(); }
  // At most once a step and, but for the last, before the step's checkpoint is written.
  virtual absl::Status Write(const TrainLoop& loop, const StepRecord& record) = 0;
};

using MonitorPtr = std::shared_ptr<Monitor>;

// Event files, with the graph.
MonitorPtr TensorBoardWriter();
// stats.jsonl
MonitorPtr JsonWriter();
// A line in the log for each record with scalars. Says when the input is the bottleneck.
MonitorPtr ScalarPrinter();

}  // namespace belfry

#endif  // BELFRY_TRAINERS_LOOP_MONITORS_H_
