// Dividing a global batch among towers, without copying it.
#ifndef BELFRY_TRAINERS_BATCH_SPLIT_H_
#define BELFRY_TRAINERS_BATCH_SPLIT_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/runtime/session.h"
#include "belfry/trainers/trainer.h"

namespace belfry::internal {

// Checks the batch against the first of `inputs`. Gives `fallback` if no tensor has a first axis.
// With `takes_pixels`, u8 will do for f32.
absl::StatusOr<int64_t> CountSamples(const Datapoint& batch, const InputSpecs& inputs,
                                     int64_t fallback, bool takes_pixels = false);

// Whether any has memory of its own, which a batch must be sent to.
inline bool HasGpus(const DeviceList& devices) {
  return std::ranges::count(devices, "cpu", &DeviceName::kind) < std::ssize(devices);
}

// The rows of the towers from `first` up to, but without, `end`. The first towers take one sample
// more than the last, if they cannot all take as many.
RowRange RowsOfTowers(int64_t samples, int64_t towers, int64_t first, int64_t end);
inline RowRange RowsOfTower(int64_t samples, int64_t towers, int64_t tower) {
  return RowsOfTowers(samples, towers, tower, tower + 1);
}

// Feeds towers from a batch that holds only some rows of the global one.
class PartialBatches {
 public:
  PartialBatches(int64_t samples, RowRange rows) : samples_(samples), rows_(rows) {}

  int64_t samples() const { return samples_; }
  int64_t rows() const { return rows_.count; }
  // As SplitBatch. Towers outside the rows get tensors of the right type that hold nothing.
  absl::Status Split(const Datapoint& batch, std::span<const TowerHandle> towers,
                     std::vector<Feed>& feeds);

 private:
  int64_t samples_;
  RowRange rows_;
  Datapoint blanks_;
};

// Replaces `feeds`. Every tower gets the whole of a scalar input.
void SplitBatch(const Datapoint& batch, int64_t samples, std::span<const TowerHandle> towers,
                std::vector<Feed>& feeds);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_BATCH_SPLIT_H_
