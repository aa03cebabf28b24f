#include "belfry/tasks/model_batches.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/data/augment.h"
#include "belfry/data/augment_internal.h"

namespace belfry::internal {

absl::StatusOr<Dataset> OpenHeldOutOrAll(const TaskModel& model,
                                         absl::FunctionRef<void()> on_fallback) {
  absl::StatusOr<Dataset> held_out = model.open(DataSplit::kTest);
  if (!absl::IsFailedPrecondition(held_out.status())) return held_out;
  on_fallback();
  return model.open(DataSplit::kTrain);
}

DataFlow Limited(const DataFlow& samples, int64_t limit) {
  return limit > 0 && limit < samples.size() ? samples.Shuffle().Take(limit) : samples;
}

Shape WithKnownSizes(Shape shape, int64_t batch, int64_t other) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kAny) shape[axis] = axis == 0 ? batch : other;
  }
  return shape;
}

absl::StatusOr<Tensor> ToInputType(Tensor value, DType dtype) {
  if (value.dtype() == kU8 && IsFloat(dtype)) {
    RandomStream unused(0);
    BELFRY_RETURN_IF_ERROR(augment::ToFloat().apply({&value, 1}, unused));
  }
  return value.dtype() == dtype ? value : value.Cast(dtype);
}

int64_t ClassesOf(const InputSpec& input) {
  return IsFloat(input.dtype) && input.shape.rank() == 2 && input.shape[1] > 1 ? input.shape[1] : 0;
}

int64_t ClassOf(const Tensor& rows, int64_t row) {
  if (rows.shape().rank() == 1) return static_cast<int64_t>(rows.At(row));
  const Tensor scores = rows.Rows(row, 1).Cast(kF64);
  return std::ranges::max_element(scores.values<double>()) - scores.values<double>().begin();
}

DataFlow ToInputTypes(const DataFlow& batches, const InputSpecs& inputs, bool keeps_bytes) {
  return batches.Map([inputs, keeps_bytes](const Datapoint& given) -> absl::StatusOr<Datapoint> {
    if (given.size() != inputs.size()) {
      return Invalid("a sample has ", given.size(), " tensors, but the model has ", inputs.size(),
                     " inputs");
    }
    Datapoint batch(given.size());
    for (size_t i = 0; i < given.size(); ++i) {
      if (const int64_t classes = ClassesOf(inputs[i]);
          classes > 0 && given[i].shape().rank() == 1 && !IsFloat(given[i].dtype())) {
        BELFRY_ASSIGN_OR_RETURN(batch[i], AsDistributions(given[i], classes));
        batch[i] = batch[i].Cast(inputs[i].dtype);
        continue;
      }
      const bool stays = keeps_bytes && given[i].dtype() == kU8 && inputs[i].dtype == kF32;
      BELFRY_ASSIGN_OR_RETURN(batch[i], ToInputType(given[i], stays ? kU8 : inputs[i].dtype));
    }
    return batch;
  });
}

DataFlow OrderedBatches(const InputSpecs& inputs, const DataFlow& samples, int64_t batch_size) {
  return ToInputTypes(samples.Batch(batch_size, Remainder::kKeep), inputs);
}

}  // namespace belfry::internal
