// What the subcommands ask about a kind of data: how a path becomes samples, what a preview looks
// like, and what `sample`, `predict` and `eval` read and write. docs/tasks.md shows how to write
// one.
#ifndef BELFRY_TASKS_TASK_H_
#define BELFRY_TASKS_TASK_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "belfry/serving/export.h"
#include "belfry/tasks/recipe.h"

namespace belfry {

// UTF-8 text by name, which a run's graph keeps and its exports carry. `export` warns of a
// note "caveat".
using TaskNotes = std::map<std::string, std::string>;

// A model as its task sees it: in training, from a run's folder, or from an export.
struct TaskModel {
  std::string name;
  Inference inference;  // One tower.
  std::shared_ptr<const Recipe> recipe = std::make_shared<Recipe>();
  DataRequest request;
  std::vector<std::string> class_names;  // By label, if the labels have names.
  int64_t num_classes = 0;               // Of the training data. Only `train` knows it.
  TaskNotes notes;                       // Those that were stored.
  // One pass over a split of the run's data. FailedPrecondition if there is none.
  std::function<absl::StatusOr<Dataset>(DataSplit)> open;

  bool Names(std::string_view tensor) const { return inference.towers()[0].Find(tensor).ok(); }
  // The tensor of that name for a batch of `count`, where it needs nothing of the inputs but that
  // number. Another `draw` gives other noise.
  absl::StatusOr<Tensor> Draw(const std::string& tensor, int64_t count, int64_t draw) const;
};

struct SampleRequest {
  std::filesystem::path out;  // Its folder may not exist yet.
  int64_t count = 0;
  // Only for a task that continues text, whose `out` may be empty.
  std::string prompt;
  double temperature = 1;
  uint64_t seed = 0;

  // Only for pictures made from noise. docs/command-line.md has the flags of these names.
  struct Latents {
    std::vector<int64_t> seeds;
    std::vector<int64_t> mix;
    std::optional<int64_t> mix_from;
    std::optional<double> truncation;
    std::optional<int64_t> label;
    int64_t frames = 0;

    friend bool operator==(const Latents&, const Latents&) = default;
  };
  Latents latents;
};

struct PredictRequest {
  std::vector<std::string> inputs;
  std::string out;  // May be empty.
  int top = 5;
  bool reverse = false;
  int64_t steps = 300;       // Of a projection into a generator's latent space.
  int64_t memory_mib = 384;  // For the temporaries of a model that makes pictures from pictures.
};

struct ScoreRequest {
  DataFlow held_out;
  int64_t batch_size = 0;
  std::string features;  // What --features names.
};

// A score that is more than a number, in both forms.
struct ScoreDetail {
  std::string json;
  std::string text;  // May be empty.
};
// Numbers are printed in a table and as JSON, and texts as JSON only.
using Scores = std::vector<std::pair<std::string, std::variant<double, std::string, ScoreDetail>>>;

// What a task does not override, its subcommand refuses or does without.
class Task {
 public:
  // A run stores the `kind`, and only a task of that kind recalls its notes.
  explicit Task(std::string kind) : kind_(std::move(kind)) {}
  virtual ~Task() = default;

  const std::string& kind() const { return kind_; }

  // One of these two is called before the model's Inputs(), which may so depend on the data: the
  // first when a run begins, and from then on the second, with what Describe() gave.
  virtual absl::Status Learn(const DataRequest& /*request*/) { return absl::OkStatus(); }
  virtual absl::Status Recall(const TaskNotes& /*notes*/) { return absl::OkStatus(); }
  virtual TaskNotes Describe(const TaskModel& model) const { return model.notes; }

  // As Recipe::Samples(), whose default it is.
  virtual absl::StatusOr<Dataset> Samples(const DataRequest& request) const;
  // What a model's own Samples() would give, in a program that lacks it. Unimplemented unless the
  // notes tell.
  virtual absl::StatusOr<Dataset> SamplesByNotes(const DataRequest& request) const;

  // A callback that shows `count` samples at each trigger, or null. `model` outlives it.
  virtual absl::StatusOr<CallbackPtr> Preview(const TaskModel& /*model*/, int64_t /*count*/) const {
    return nullptr;
  }
  // Whether `sample` takes a prompt and a temperature, and may print its result.
  virtual bool ContinuesText() const { return false; }
  virtual absl::Status Sample(const TaskModel& model, const SampleRequest& request) const;
  virtual absl::Status Predict(const TaskModel& model, const PredictRequest& request) const;
  // What `eval` gives beside the losses and the model's metrics.
  virtual absl::StatusOr<Scores> Score(const TaskModel& model, const ScoreRequest& request) const;
  // The outputs and inputs of `export`, unless its flags name others.
  virtual ExportOptions Exported(const TaskModel& /*model*/) const { return {}; }

 private:
  std::string kind_;
};

}  // namespace belfry

#endif  // BELFRY_TASKS_TASK_H_
