// The task of every model that names no other: drawing, translating and classifying pictures, as
// the names of its tensors say.
#ifndef BELFRY_TASKS_PICTURES_PICTURE_TASK_H_
#define BELFRY_TASKS_PICTURES_PICTURE_TASK_H_

#include <memory>

#include "belfry/data/data_record.h"
#include "belfry/tasks/pictures/preprocessing.h"
#include "belfry/tasks/task.h"

namespace belfry::internal {

inline constexpr char kPictureTask[] = "pictures";

// Whether the model has a Samples() of its own.
enum class OwnSamples { kNone, kPresent, kAbsent };

// Pictures in the shape of the first input, with labels if there is a second.
absl::StatusOr<Dataset> OpenPictures(const DataRequest& request);

class PictureTask final : public Task {
 public:
  // `record` is that of the run's data, and null for an export.
  PictureTask(std::shared_ptr<const DataRecord> record, OwnSamples own_samples)
      : Task(kPictureTask), record_(std::move(record)), own_samples_(own_samples) {}

  absl::Status Recall(const TaskNotes& notes) override;
  TaskNotes Describe(const TaskModel& model) const override;
  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override {
    return OpenPictures(request);
  }
  absl::StatusOr<Dataset> SamplesByNotes(const DataRequest& request) const override;
  absl::StatusOr<CallbackPtr> Preview(const TaskModel& model, int64_t count) const override;
  ExportOptions Exported(const TaskModel& model) const override;

  // Each of these has a file of its own.
  absl::Status Sample(const TaskModel& model, const SampleRequest& request) const override;
  absl::Status Predict(const TaskModel& model, const PredictRequest& request) const override;
  absl::StatusOr<Scores> Score(const TaskModel& model, const ScoreRequest& request) const override;

 private:
  // Fits a picture to that input, and scales it as the run's were.
  Preprocessing Usual(const TaskModel& model, size_t input) const;
  // Without asking the model's code. A model that translates is always given whole pictures.
  std::optional<Preprocessing> Known(const TaskModel& model, size_t input) const;

  std::shared_ptr<const DataRecord> record_;
  OwnSamples own_samples_;
  PreprocessingByInput recalled_;
  bool reads_plainly_ = false;
};

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_PICTURE_TASK_H_
