// The task of a model that predicts the next byte of a text. docs/tasks.md has the rules.
//
// Its inputs are the bytes and the bytes that follow them, both i32[batch, length]. It names its
// guesses, [batch, length, kBytes], "logits", and they must not depend on later bytes.
#ifndef BELFRY_TASKS_TEXT_TEXT_TASK_H_
#define BELFRY_TASKS_TEXT_TEXT_TASK_H_

#include <cstdint>

#include "belfry/tasks/task.h"

namespace belfry {

struct TextOptions {
  int64_t context = 128;  // The longest sample, and the most bytes that `sample` shows the model.
  bool by_lines = false;  // Whether each line is a text of its own.
};

class TextTask final : public Task {
 public:
  static constexpr char kKind[] = "text";
  static constexpr int64_t kBytes = 256;
  // Stands for the following byte where a sample is padded.
  static constexpr int64_t kPadding = -1;

  explicit TextTask(TextOptions options = {}) : Task(kKind), options_(options) {}

  const TextOptions& options() const { return options_; }

  absl::Status Recall(const TaskNotes& notes) override;
  TaskNotes Describe(const TaskModel& model) const override;
  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override;
  absl::StatusOr<CallbackPtr> Preview(const TaskModel& model, int64_t count) const override;
  bool ContinuesText() const override { return true; }
  absl::Status Sample(const TaskModel& model, const SampleRequest& request) const override;
  ExportOptions Exported(const TaskModel& model) const override;

 private:
  TextOptions options_;
};

}  // namespace belfry

#endif  // BELFRY_TASKS_TEXT_TEXT_TASK_H_
