// The files that the command line adds to a run's folder.
#ifndef BELFRY_JOBS_RUN_RECORDER_H_
#define BELFRY_JOBS_RUN_RECORDER_H_

#include "belfry/jobs/job.h"
#include "belfry/trainers/loop/console.h"

namespace belfry::internal {

// Writes config.yaml, log.txt and classes.txt. As a monitor it begins only once a step has
// succeeded, so a start that is refused or fails leaves the folder as it was.
class RunRecorder final : public Monitor {
 public:
  // With `keeps_graph` it renames the graph.pb that is there, before the loop writes its own.
  RunRecorder(const Job& job, const Dataset& data, Console& console, bool keeps_graph);

  absl::Status Begin(TrainLoop& loop) override;
  absl::Status Write(const TrainLoop&, const StepRecord&) override { return absl::OkStatus(); }

  bool has_begun() const { return has_begun_; }

 private:
  const Job& job_;
  const Dataset& data_;
  Console& console_;
  bool keeps_graph_;
  bool is_as_built_;  // Callbacks may add to such a graph, which is no edit.
  bool has_begun_ = false;
};

// Writes pretrained.safetensors after that step, as pruning would soon take its checkpoint.
CallbackPtr PretrainedSaver(const Job& job);

// Scores compare only over the same samples and weights. This has checkpoints tell which those
// were, and if `resume_point` tells of others, takes the records of validation's watches out of it.
CallbackPtr ValidationFingerprint(const Job& job, const DataFlow& samples,
                                  Checkpoint* resume_point);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_RUN_RECORDER_H_
