// What a model can tell the subcommands, beside its graph.
#ifndef BELFRY_TASKS_RECIPE_H_
#define BELFRY_TASKS_RECIPE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "belfry/data/dataset.h"
#include "belfry/trainers/loop/callback.h"

namespace belfry {

class Task;

// What the configuration's section "data" asks for.
struct DataRequest {
  std::filesystem::path path;  // Empty if it names no data: the model may then bring its own.
  DatasetOptions options;      // All but the pictures' sizes and channels.
  int64_t cache_bytes = 0;     // For decoded samples.
  InputSpecs inputs;           // The model's.
};

// Unless a model has another task, the subcommands look for tensors by name, as in
// `x | Named("samples")`. Pictures are in [-1, 1].
//
//   "samples"     Pictures made from noise, for grids, `sample` and `eval`. They may depend on the
//                 inputs only through the batch size and, given NumClasses(), the labels.
//   "prediction"  Pictures made from the first input alone, for `predict`, which keeps a picture's
//                 size if that input's height and width are kAny. Grids show held-out samples: the
//                 first input, the prediction, and the second input as the truth.
//   "reverse_prediction"  Pictures made from the second input alone, for `predict --reverse`.
//   "logits"      [batch, classes], made from the first input alone, for `predict`.
//   "features"    [batch, ...], made from the first input alone, for `eval --features`.
//   "z"           A generator's noise, which `export` makes an input.
//   "styles"      What it maps that to. It, or else "z", is the latent of `sample` and `predict`.
//   "truncation"  A scalar that `sample --truncation` feeds.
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
  // By default, the task's: pictures in the shape of the first input, with labels if there is a
  // second. They are u8, or f32 in [-1, 1] if the data has more than 8 bits.
  virtual absl::StatusOr<Dataset> Samples(const DataRequest& request) const;

  // For data that is not pictures: what the subcommands read and write. Always the same object.
  virtual std::shared_ptr<Task> GetTask() const { return nullptr; }

  // Of the labels in the second input. Data with more is refused, and grids get one class a row.
  virtual int64_t NumClasses() const { return 0; }
  // While that is 0, `train` sets this key of the configuration to the classes that the data has.
  virtual std::string KeyForClasses() const { return ""; }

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

}  // namespace belfry

#endif  // BELFRY_TASKS_RECIPE_H_
