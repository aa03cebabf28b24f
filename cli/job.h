// A configuration, read and checked: the model, and all that the subcommands do with it.
#ifndef BELFRY_CLI_JOB_H_
#define BELFRY_CLI_JOB_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "belfry/cli/arguments.h"
#include "belfry/cli/config_tree.h"
#include "belfry/cli/job_losses.h"
#include "belfry/cli/main.h"
#include "belfry/data/data_record.h"
#include "belfry/trainers/loop/callbacks.h"
#include "belfry/trainers/loop/train.h"
#include "belfry/trainers/loop/weights.h"

namespace belfry::internal {

inline constexpr int kConfigVersion = 1;

// In a run's folder.
inline constexpr char kConfigName[] = "config.yaml";
inline constexpr char kGraphName[] = "graph.pb";

struct DataSettings {
  DataRequest request;
  bool is_fashion_mnist = false;      // The request then has no path yet.
  std::vector<Augmentor> augmentors;  // Of the training pictures.
  int workers = 0;
  // Why this program cannot open the data, for a subcommand that may not need to.
  absl::Status obstacle;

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
  bool averaged_weights = true;  // Of `eval`, `predict` and `export` too.
};

// Each `every` is in steps, and 0 stands for once an epoch.
struct Job {
  ConfigNode config;                  // In force.
  ConfigNode config_as_typed;         // The same, before paths were made absolute.
  std::vector<std::string> warnings;  // For `train` to log.
  std::string model_name;
  Model::Instance model;  // With a stored graph, perhaps only a recipe.
  std::optional<Graph> stored_graph;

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
  Callbacks watchers;  // Of metrics.

  std::filesystem::path initial_weights;
  WeightOptions weight_options;
};

struct JobSource {
  ConfigNode config;
  std::vector<Override> overrides;
  std::optional<Graph> stored_graph;  // To train in place of the model.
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

// The key trainer.stored_graph: whether the graph.pb beside a configuration stands in for its
// model.
bool UsesStoredGraph(const ConfigNode& config, const std::vector<Override>& overrides);

// Whether the configuration names a model, and that is none of `models`. A run's graph.pb then
// stands in for it, unless an override says otherwise.
bool LacksModelOf(const JobSource& source, const std::vector<Model>& models);

// Whether a key has no bearing on the weights.
bool IsHarmlessKey(std::string_view key);

// Triggers `callback` as a setting `every` says.
CallbackPtr Every(int64_t steps, CallbackPtr callback);

// Throws GraphError. The job must outlive the trainer.
Trainer BuildTrainer(const Job& job, const TrainerOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_JOB_H_
