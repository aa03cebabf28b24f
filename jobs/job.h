// A configuration, read and checked: the model, and all that the subcommands do with it.
#ifndef BELFRY_JOBS_JOB_H_
#define BELFRY_JOBS_JOB_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "belfry/config/config_tree.h"
#include "belfry/data/data_record.h"
#include "belfry/data/mixing.h"
#include "belfry/jobs/job_losses.h"
#include "belfry/jobs/model.h"
#include "belfry/tasks/task.h"
#include "belfry/trainers/loop/callbacks.h"
#include "belfry/trainers/loop/train.h"
#include "belfry/trainers/loop/weights.h"

namespace belfry::internal {

inline constexpr int kConfigVersion = 1;

// In a run's folder.
inline constexpr char kConfigName[] = "config.yaml";
inline constexpr char kGraphName[] = "graph.pb";
// How a run's config.yaml begins.
inline constexpr char kConfigHeading[] = "# The configuration in force.";

struct NamedDataset;

struct DataSettings {
  DataRequest request;
  const NamedDataset* dataset = nullptr;  // The request then has no path yet.
  std::vector<Augmentor> augmentors;      // Of the training pictures.
  Mixing mixing;
  int workers = 0;

  // Opening the data follows it and adds to it. See run_data.h.
  std::shared_ptr<DataRecord> record = std::make_shared<DataRecord>();
  DataUse use;
  bool is_recalled = false;
};

struct ValidationSettings {
  bool enabled = false;
  std::vector<std::string> names;  // The losses and the model's metrics.
  int64_t every = 0;
  int64_t batch_size = 0;
  int64_t limit = 0;
  int64_t distances = 0;  // The pictures that they compare; 0 is off.
  std::string features;
  bool averaged_weights = true;  // Of `eval`, `predict` and `export` too.
};

// Each `every` is in steps, and 0 stands for once an epoch.
struct Job {
  ConfigNode config;                  // In force.
  ConfigNode config_as_typed;         // The same, before paths were made absolute.
  std::vector<std::string> warnings;  // For `train` to log.
  std::string model_name;
  Model::Instance model;       // With a stored graph, perhaps only a recipe.
  Model::OwnCode lacked_code;  // Of the recipe's, what this program does not have.
  bool may_lack_code = false;
  std::optional<Graph> stored_graph;
  // Null for pictures until PrepareTask(), before which a model with a task has no inputs either.
  std::shared_ptr<Task> task;
  TaskNotes notes;  // Those that the task has recalled.

  int64_t batch_size = 0;
  TrainerOptions trainer;
  JobLosses losses;
  int64_t pretrain_steps = 0;
  TrainOptions loop;  // Without callbacks.
  DataSettings data;
  ValidationSettings validation;

  int64_t checkpoint_every = 0;
  int64_t sample_every = 0;
  int64_t sample_count = 0;
  bool averaged_samples = true;
  double average_decay = 0;
  bool histograms = true;
  bool logs_layers = false;
  Callbacks watchers;  // Of metrics.

  std::filesystem::path initial_weights;
  WeightOptions weight_options;
  int64_t freeze_until = 0;  // 0 is for ever.
};

struct JobSource {
  ConfigNode config;
  std::vector<Override> overrides;
  std::optional<Graph> stored_graph;  // To use in place of the model.
  const Cluster* cluster = nullptr;
  // Whether a run wrote `config`, with keys that an override may leave without a use.
  bool is_of_run = false;
  bool trains = true;  // Otherwise GPUs are not looked for, and augmentors are not read.
  std::filesystem::path graph_file;
};

// Every error of these two is a wrong call.
absl::StatusOr<Job> ReadJob(JobSource source, const std::vector<Model>& models);
absl::StatusOr<Job> LoadJob(const std::filesystem::path& path,
                            const std::vector<Override>& overrides,
                            const std::vector<Model>& models);

// The configuration that would be in force without the overrides, whatever is wrong with it.
ConfigNode WithDefaults(JobSource source, const std::vector<Model>& models);

// What the key trainer.stored_graph says of a run's graph.pb.
enum class GraphUse { kAuto, kAlways, kNever };
GraphUse GraphUseOf(const ConfigNode& config, const std::vector<Override>& overrides);

// Whether the configuration names a model that is none of `models`, and no override another.
bool LacksModelOf(const JobSource& source, const std::vector<Model>& models);

// Triggers `callback` as a setting `every` says.
CallbackPtr Every(int64_t steps, CallbackPtr callback);

// Throws GraphError. The job must outlive the trainer.
Trainer BuildTrainer(const Job& job, const TrainerOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_JOB_H_
