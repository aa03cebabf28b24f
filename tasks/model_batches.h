// From samples to the batches that a model's inputs take.
#ifndef BELFRY_TASKS_MODEL_BATCHES_H_
#define BELFRY_TASKS_MODEL_BATCHES_H_

#include <cstdint>

#include "belfry/data/dataflow.h"
#include "belfry/trainers/tower.h"

namespace belfry::internal {

// At most `limit` of them, always the same ones; all for 0.
DataFlow Limited(const DataFlow& samples, int64_t limit);

// u8 becomes [-1, 1] if `dtype` is a float.
absl::StatusOr<Tensor> ToInputType(Tensor value, DType dtype);
// If the input can take labels as distributions, f32[batch, classes], the classes. Otherwise 0.
int64_t ClassesOf(const InputSpec& input);

// The same for each tensor of each entry; labels become distributions for an input that takes
// those. With `keeps_bytes`, u8 stays for an f32 input.
DataFlow ToInputTypes(const DataFlow& batches, const InputSpecs& inputs, bool keeps_bytes = false);

// Each usable sample once, in order.
DataFlow OrderedBatches(const InputSpecs& inputs, const DataFlow& samples, int64_t batch_size);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_MODEL_BATCHES_H_
