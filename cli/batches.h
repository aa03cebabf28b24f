// From a job's data settings to the batches that its model takes.
#ifndef BELFRY_CLI_BATCHES_H_
#define BELFRY_CLI_BATCHES_H_

#include "belfry/cli/job.h"

namespace belfry::internal {

// One pass over the samples, in a fixed order. FailedPrecondition if there is no such split.
absl::StatusOr<Dataset> OpenSamples(const Job& job, DataSplit split);

// At most `limit` of them, always the same ones; all for 0.
DataFlow Limited(const DataFlow& samples, int64_t limit);

// What pictures are converted to for an input [batch, height, width, channels].
ImageFormat FormatOf(const Shape& input, ResizeFit fit);

// u8 becomes [-1, 1] if `dtype` is a float.
absl::StatusOr<Tensor> ToInputType(Tensor value, DType dtype);

// Those rows of each batch. Shuffled, augmented and endless.
// With `keeps_bytes`, pixels stay u8, for Trainer::TakePixelsAsBytes().
DataFlow TrainingBatches(const Job& job, const DataFlow& samples, RowRange rows,
                         bool keeps_bytes = false);

// Of those, after which the samples are shuffled anew.
int64_t BatchesPerPass(int64_t samples, int64_t batch_size);

// Each usable sample once, in order.
DataFlow OrderedBatches(const Job& job, const DataFlow& samples, int64_t batch_size);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_BATCHES_H_
