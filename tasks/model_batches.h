// From a model's data to the batches that its inputs take.
#ifndef BELFRY_TASKS_MODEL_BATCHES_H_
#define BELFRY_TASKS_MODEL_BATCHES_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "belfry/data/dataflow.h"
#include "belfry/tasks/task.h"
#include "belfry/trainers/tower.h"

namespace belfry::internal {

// The test split. If there is none, calls `on_fallback` and opens the training split.
absl::StatusOr<Dataset> OpenHeldOutOrAll(const TaskModel& model,
                                         absl::FunctionRef<void()> on_fallback);

// At most `limit` of them, always the same ones; all for 0.
DataFlow Limited(const DataFlow& samples, int64_t limit);

// An input's shape, with `batch` in place of a dynamic first size and `other` of any further one.
Shape WithKnownSizes(Shape shape, int64_t batch, int64_t other = 1);

// u8 becomes [-1, 1] if `dtype` is a float.
absl::StatusOr<Tensor> ToInputType(Tensor value, DType dtype);
// If the input can take labels as distributions, f32[batch, classes], the classes. Otherwise 0.
int64_t ClassesOf(const InputSpec& input);
// Of labels [batch], or of distributions or logits [batch, classes].
int64_t ClassOf(const Tensor& rows, int64_t row);

// The same for each tensor of each entry; labels become distributions for an input that takes
// those. With `keeps_bytes`, u8 stays for an f32 input.
DataFlow ToInputTypes(const DataFlow& batches, const InputSpecs& inputs, bool keeps_bytes = false);

// Each usable sample once, in order.
DataFlow OrderedBatches(const InputSpecs& inputs, const DataFlow& samples, int64_t batch_size);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_MODEL_BATCHES_H_
