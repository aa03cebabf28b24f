// The pictures that show how a model is doing, the same in training and from `sample`.
#ifndef BELFRY_CLI_GRIDS_H_
#define BELFRY_CLI_GRIDS_H_

#include <cstdint>
#include <utility>

#include "belfry/cli/job.h"
#include "belfry/cli/picture_function.h"

namespace belfry::internal {

// An endless sequence of the tensor "samples", as u8. With classes, they take turns: sample i is of
// the class i % classes.
class Sampler {
 public:
  static constexpr int64_t kChunk = 64;

  static absl::StatusOr<Sampler> Of(const Job& job, const Inference& inference);

  // The samples from `first`, a multiple of kChunk: that many, or fewer to stop at `end`.
  absl::StatusOr<Tensor> Chunk(int64_t first, int64_t end) const;
  // The first `count` samples. With classes each has a row, and the count is rounded up to fill it.
  absl::StatusOr<Tensor> Grid(int64_t count) const;

 private:
  Sampler(Inference inference, Datapoint zeros, int64_t classes)
      : inference_(std::move(inference)), zeros_(std::move(zeros)), classes_(classes) {}

  Inference inference_;
  Datapoint zeros_;
  int64_t classes_;
};

// For up to `count` of the samples, always the same ones: the first input, the prediction and the
// second input, side by side. Pictures of several sizes are cut to the middle that all have.
absl::StatusOr<Tensor> ComparisonGrid(const Job& job, const PictureFunction& predict,
                                      const DataFlow& samples, int64_t count);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_GRIDS_H_
