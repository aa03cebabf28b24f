// The training loop: steps, callbacks, monitors and checkpoints.
#ifndef BELFRY_TRAINERS_LOOP_TRAIN_H_
#define BELFRY_TRAINERS_LOOP_TRAIN_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/data/input_source.h"
#include "belfry/trainers/loop/callback.h"
#include "belfry/trainers/loop/monitors.h"
#include "belfry/trainers/loop/run_folder.h"

namespace belfry {

struct TrainOptions {
  int64_t steps = 0;            // The global step to stop at.
  int64_t steps_per_epoch = 0;  // By default, the batches in one pass over the data.
  int64_t log_every = 50;
  int keep_checkpoints = 3;  // 0 keeps all.
  // That of the session and the input. Checkpoints record it, and a resume refuses another.
  uint64_t seed = 0;
  // SIGINT, SIGTERM, SIGHUP, SIGUSR1 and SIGXCPU then finish the step, save and stop, in all
  // processes.
  bool handle_signals = true;

  Callbacks callbacks;
  std::vector<MonitorPtr> monitors = {TensorBoardWriter(), JsonWriter(), ScalarPrinter()};

  // For a resume with another batch size to find its place in the data. By default they are the
  // size of the input's first batch, which a cluster does not look at, and its epoch_size().
  int64_t batch_size = 0;
  int64_t batches_per_pass = 0;  // After which the data is shuffled anew.
};

struct TrainResult {
  int64_t step = 0;
  int signal = 0;  // That cut the run short, if any.
};

// Goes on from the folder's resume point if it has one, to the same bits as a run that never
// paused. Writes graph.pb, and a checkpoint at the end. A run that fails saves its last whole step,
// unless the failure casts doubt on the variables; one that fails in its first step writes nothing.
// `input` gives global batches and must not end before the run does.
absl::StatusOr<TrainResult> Train(Trainer& trainer, InputSource& input, RunFolder& folder,
                                  const TrainOptions& options);

}  // namespace belfry

#endif  // BELFRY_TRAINERS_LOOP_TRAIN_H_
