// The subcommands, for a program with its own models:
//
//   int main(int argc, char** argv) {
//     return belfry::Main(argc, argv, {belfry::Model::Of<MyGan>("my_gan")});
//   }
#ifndef BELFRY_CLI_MAIN_H_
#define BELFRY_CLI_MAIN_H_

#include <concepts>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "belfry/cli/config.h"
#include "belfry/data/dataset.h"
#include "belfry/trainers/loop/callback.h"
#include "belfry/trainers/models.h"

namespace belfry {

// What the configuration's section "data" asks for.
struct DataRequest {
  std::filesystem::path path;  // Empty if it names no data: the model may then bring its own.
  DatasetOptions options;      // All but the pictures' sizes and channels.
  int64_t cache_bytes = 0;     // For decoded samples.
  InputSpecs inputs;           // The model's.
};

// The subcommands look for tensors by name, as in `x | Named("samples")`. Pictures are in [-1, 1].
//
//   "samples"     Pictures made from noise, for grids, `sample` and `eval`. They may depend on the
//                 inputs only through the batch size and, given NumClasses(), the labels.
//   "prediction"  Pictures made from the first input alone, for `predict`, which keeps a picture's
//                 size if that input's height and width are kAny. Grids show held-out samples: the
//                 first input, the prediction, and the second input as the truth.
//   "logits"      [batch, classes], made from the first input alone, for `predict`.
//   "features"    [batch, ...], made from the first input alone, for `eval --features`.
//   "z"           A generator's noise, which `export` makes an input.
//
// A model derives from Recipe too, to change more of how they treat it.
class Recipe {
 public:
  virtual ~Recipe() = default;

  // One pass over the samples of request.options.split, each with a tensor for every input. The
  // caller logs the description, shuffles and batches, and turns u8 into [-1, 1] for an f32 input.
  // FailedPrecondition means that there is no test split. Hand request.options on to OpenDataset(),
  // and a classifier's `predict` prepares its pictures just as this does the test split.
  //
  // By default, pictures in the shape of the first input, with labels if there is a second. They
  // are u8, or f32 in [-1, 1] if the data has more than 8 bits.
  virtual absl::StatusOr<Dataset> Samples(const DataRequest& request) const;

  // Of the labels in the second input. Data with more is refused, and grids get one class a row.
  virtual int64_t NumClasses() const { return 0; }
  // `predict` pads a picture's height and width to multiples of this, and crops the result.
  virtual int64_t SizeMultiple() const { return 1; }

  // Tensors of a tower, scalars or one value a sample, that validation and `eval` average.
  virtual std::vector<std::string> Metrics() const { return {}; }
  // They run after validation, and before the callbacks that watch a metric.
  virtual Callbacks MakeCallbacks() const { return {}; }

  // For LoadWeights(), say. Called before the first step of a run and before fine_tune.path is
  // loaded; never for a resume, `sample`, `eval` or `predict`, whose checkpoint has all weights.
  virtual absl::Status InitializeWeights(Session&) const { return absl::OkStatus(); }
};

using AnyModelDesc =
    std::variant<std::shared_ptr<const ModelDesc>, std::shared_ptr<const GanModelDesc>,
                 std::shared_ptr<const MultiLossModelDesc>>;

// A model under the name by which a configuration's key "model" chooses it.
class Model {
 public:
  struct Instance {
    AnyModelDesc description;
    std::shared_ptr<const Recipe> recipe = std::make_shared<Recipe>();
    // Whether the recipe bears on training by code, which a stored graph does not keep.
    bool has_own_code = false;
  };

  // `T` is a ModelDesc, a GanModelDesc or a MultiLossModelDesc. A constructor that takes a Config
  // gets the top section, and must read all of the model's keys.
  template <typename T>
  static Model Of(std::string name) {
    return Model(std::move(name), [](const Config& config) {
      std::shared_ptr<const T> model;
      if constexpr (std::constructible_from<T, const Config&>) {
        model = std::make_shared<T>(config);
      } else {
        model = std::make_shared<T>();
      }
      Instance instance{model};
      if constexpr (std::derived_from<T, Recipe>) {
        instance.recipe = model;
        instance.has_own_code = !requires {
          { &T::Samples } -> std::same_as<decltype(&Recipe::Samples)>;
          { &T::MakeCallbacks } -> std::same_as<decltype(&Recipe::MakeCallbacks)>;
          { &T::InitializeWeights } -> std::same_as<decltype(&Recipe::InitializeWeights)>;
        };
      }
      return instance;
    });
  }

  const std::string& name() const { return name_; }
  Instance Make(const Config& config) const { return make_(config); }

 private:
  Model(std::string name, std::function<Instance(const Config&)> make)
      : name_(std::move(name)), make_(std::move(make)) {}

  std::string name_;
  std::function<Instance(const Config&)> make_;
};

// Gives the exit status. docs/command-line.md has the subcommands.
int Main(int argc, const char* const* argv, const std::vector<Model>& models);

}  // namespace belfry

#endif  // BELFRY_CLI_MAIN_H_
