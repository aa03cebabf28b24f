// All that a run needs in order to go on, as one safetensors file. docs/training.md has the format.
#ifndef BELFRY_TRAINERS_LOOP_CHECKPOINT_H_
#define BELFRY_TRAINERS_LOOP_CHECKPOINT_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "belfry/runtime/session.h"

namespace belfry {

inline constexpr int kCheckpointFormatVersion = 1;

struct Checkpoint {
  std::map<std::string, Tensor> variables;
  int64_t step = 0;
  uint64_t seed = 0;
  int64_t data_position = 0;
  std::map<std::string, double> state;  // What callbacks and the loop remember.
  std::filesystem::path file;           // That it was read from, if any.
};

// A copy of every variable but the towers' copies.
absl::StatusOr<std::map<std::string, Tensor>> CopyVariables(Session& session);

enum class RestoreScope {
  kAll,    // The checkpoint must hold exactly the graph's variables.
  kModel,  // For inference: the trainer's state may be missing, and the checkpoint may hold more.
};

// Changes no variable unless all of them fit.
absl::Status RestoreVariables(const Checkpoint& checkpoint, Session& session,
                              RestoreScope scope = RestoreScope::kAll);

// Leaves the old file or the new one. Equal checkpoints give equal bytes. Refuses, with OutOfRange,
// a variable that holds a NaN or an infinity.
absl::Status WriteCheckpoint(const std::filesystem::path& path, const Checkpoint& checkpoint);

// The error is DataLoss if the file is damaged or is no checkpoint.
absl::StatusOr<Checkpoint> ReadCheckpoint(const std::filesystem::path& path);

}  // namespace belfry

#endif  // BELFRY_TRAINERS_LOOP_CHECKPOINT_H_
