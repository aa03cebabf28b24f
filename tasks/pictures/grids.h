// The pictures that show how a model is doing, the same in training and from `sample`.
#ifndef BELFRY_TASKS_PICTURES_GRIDS_H_
#define BELFRY_TASKS_PICTURES_GRIDS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "belfry/tasks/task.h"

namespace belfry::internal {

// A wrong call if so many pictures would make a larger one than can be read.
absl::Status CheckGridSize(int64_t cells, int64_t height, int64_t width);

// An endless sequence of the tensor "samples", as u8. With classes, they take turns: sample i is of
// the class i % classes.
class Sampler {
 public:
  static absl::StatusOr<Sampler> Of(const TaskModel& model);

  // The samples from `first`, where a chunk begins, to the end of that chunk or to `end`. A chunk
  // has 64, or fewer for a model with large tensors. The noise depends on that size, which depends
  // on nothing but the model.
  absl::StatusOr<Tensor> Chunk(int64_t first, int64_t end) const;
  // The first `count` samples. With classes each has a row, and the count is rounded up to fill it.
  absl::StatusOr<Tensor> Grid(int64_t count) const;

 private:
  Sampler(Inference inference, std::vector<TensorType> inputs, int64_t chunk, int64_t classes)
      : inference_(std::move(inference)),
        inputs_(std::move(inputs)),
        chunk_(chunk),
        classes_(classes) {}

  Inference inference_;
  std::vector<TensorType> inputs_;  // Of a chunk.
  int64_t chunk_;
  int64_t classes_;
};

// For up to `count` of the samples, always the same ones, side by side: the first input, the
// prediction, and the second input, followed by the reverse prediction if there is one. Pictures of
// several sizes are cut to the middle that all have.
absl::StatusOr<Tensor> ComparisonGrid(const TaskModel& model, const DataFlow& samples,
                                      int64_t count);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_GRIDS_H_
