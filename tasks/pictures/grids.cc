#include "belfry/tasks/pictures/grids.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/data/input_source.h"
#include "belfry/data/resize.h"
#include "belfry/formats/pixels.h"
#include "belfry/formats/pixels_internal.h"
#include "belfry/graph/graph_data.h"
#include "belfry/ops/geometry.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/pictures/picture_function.h"
#include "belfry/tasks/pictures/picture_tensors.h"
#include "belfry/tasks/tensor_names.h"

namespace belfry::internal {
namespace {

// As many as keep the largest tensor on the way to `samples` within 64 MiB.
int64_t ChunkSizeOf(const Output& samples) {
  if (samples.shape()[0] != kAny) return std::max<int64_t>(samples.shape()[0], 1);
  std::vector<bool> is_needed(samples.id() + 1);
  is_needed.back() = true;
  double largest = 1;  // In bytes a sample.
  for (int id = samples.id(); id >= 0; --id) {
    if (!is_needed[id]) continue;
    const Node& node = samples.graph()->node(id);
    for (const int input : node.inputs) is_needed[input] = true;
    if (node.type.shape.rank() == 0 || node.type.shape[0] != kAny) continue;
    double bytes = sizeof(float);
    for (const int64_t size : node.type.shape) bytes *= std::max<int64_t>(size, 1);
    largest = std::max(largest, bytes);
  }
  return std::bit_floor(static_cast<uint32_t>(std::clamp(0x1p26 / largest, 1.0, 64.0)));
}

// `pictures` are u8[height, width, channels], of any such sizes.
absl::StatusOr<Tensor> TileMiddles(const std::vector<Tensor>& pictures, int64_t columns) {
  int64_t height = kMaxPixels;
  int64_t width = kMaxPixels;
  int channels = 1;
  for (const Tensor& picture : pictures) {
    height = std::min(height, picture.shape()[0]);
    width = std::min(width, picture.shape()[1]);
    if (picture.shape()[2] > 1) channels = 3;
  }
  BELFRY_ASSIGN_OR_RETURN(Tensor cells,
                          Tensor::Allocate({kU8, {std::ssize(pictures), height, width, channels}}));
  for (int64_t i = 0; i < std::ssize(pictures); ++i) {
    const Shape& shape = pictures[i].shape();
    const Tensor middle =
        CutOut(pictures[i], (shape[0] - height) / 2, (shape[1] - width) / 2, height, width);
    BELFRY_ASSIGN_OR_RETURN(const Tensor cell, ConvertChannels(middle, channels));
    Place(cell, i, cells);
  }
  return TileImages(cells, columns);
}

// A batch of one, as pixels in the size of `model`. Enlarging shows its pixels as squares.
absl::StatusOr<Tensor> ShownLike(const Tensor& model, const Tensor& batch) {
  return ResizeImage(AsBytes(SampleOf(batch, 0)), model.shape()[0], model.shape()[1],
                     ResizeFilter::kArea);
}

}  // namespace

absl::Status CheckGridSize(int64_t cells, int64_t height, int64_t width) {
  if (static_cast<double>(cells) * (height + 2) * (width + 2) <= kMaxPixels)
    return absl::OkStatus();
  return WrongCall(Invalid(cells, " pictures of ", height, "x", width, " are too many for a grid"));
}

absl::StatusOr<Sampler> Sampler::Of(const TaskModel& model) {
  const Inference& inference = model.inference;
  const absl::StatusOr<Output> samples = inference.towers()[0].Find(kSamples);
  if (!samples.ok() || samples->rank() != 4) {
    return WrongCall(Invalid("the model ", model.name, " names no pictures \"samples\""));
  }
  const int64_t chunk = ChunkSizeOf(*samples);
  std::vector<TensorType> inputs;
  for (const InputSpec& input : model.request.inputs)
    inputs.push_back({input.dtype, WithKnownSizes(input.shape, chunk)});
  const bool has_labels = inputs.size() > 1 && inputs[1].shape == Shape{chunk};
  return Sampler(inference, inputs, chunk, has_labels ? model.recipe->NumClasses() : 0);
}

absl::StatusOr<Tensor> Sampler::Chunk(int64_t first, int64_t end) const {
  Datapoint batch;
  for (const TensorType& input : inputs_) batch.emplace_back(input.dtype, input.shape);
  if (classes_ > 0) {
    Tensor labels(kI64, {chunk_});
    for (int64_t i = 0; i < chunk_; ++i) labels.values<int64_t>()[i] = (first + i) % classes_;
    batch[1] = labels.Cast(batch[1].dtype());
  }
  // Always a whole chunk, so that fewer samples are the first of more.
  BELFRY_ASSIGN_OR_RETURN(const auto drawn, inference_.Run(batch, {kSamples}, first / chunk_));
  if (drawn[0].shape()[0] != chunk_) {
    return Invalid("\"samples\" must have a picture for each sample of the batch, but it is ",
                   drawn[0].type(), " for a batch of ", chunk_);
  }
  return ToPixels(drawn[0].Rows(0, std::min(chunk_, end - first)));
}

absl::StatusOr<Tensor> Sampler::Grid(int64_t count) const {
  const int64_t rows = std::clamp<int64_t>(classes_, 1, count);
  const int64_t columns = DivideUp(count, rows);
  const int64_t total = rows * columns;
  Tensor cells;
  for (int64_t first = 0; first < total; first += chunk_) {
    BELFRY_ASSIGN_OR_RETURN(const Tensor chunk, Chunk(first, total));
    const Shape& shape = chunk.shape();
    if (first == 0) {
      BELFRY_RETURN_IF_ERROR(CheckGridSize(total, shape[1], shape[2]));
      BELFRY_ASSIGN_OR_RETURN(cells,
                              Tensor::Allocate({kU8, {total, shape[1], shape[2], shape[3]}}));
    }
    for (int64_t i = first; i < first + shape[0]; ++i) {
      Place(chunk.Rows(i - first, 1), i % rows * columns + i / rows, cells);
    }
  }
  return TileImages(cells, classes_ > 0 ? columns : 0);
}

absl::StatusOr<Tensor> ComparisonGrid(const TaskModel& model, const DataFlow& samples,
                                      int64_t count) {
  const InputSpecs& inputs = model.request.inputs;
  const DataFlow chosen = Limited(samples, count);
  BELFRY_ASSIGN_OR_RETURN(InputSource input,
                          FeedInput(OrderedBatches(inputs, chosen, 1), /*seed=*/0));
  std::vector<PictureFunction> directions;
  for (const char* name : {kPrediction, kReversePrediction}) {
    if (!model.Names(name)) continue;
    BELFRY_ASSIGN_OR_RETURN(const PictureFunction direction,
                            PictureFunction::Of(model.inference, name));
    directions.push_back(direction);
  }
  const bool shows_truth =
      directions.size() == 1 && inputs.size() > 1 && inputs[1].shape.rank() == 4;
  const int64_t parts = 2 * std::ssize(directions) + (shows_truth ? 1 : 0);
  std::vector<Tensor> cells;
  while (true) {
    BELFRY_ASSIGN_OR_RETURN(const std::optional<Datapoint> sample, input.Next());
    if (!sample) break;
    for (const PictureFunction& predict : directions) {
      const Tensor& given = (*sample)[predict.input_index()];
      if (given.shape().rank() != 4) return Invalid("an input of pictures is fed ", given.type());
      BELFRY_ASSIGN_OR_RETURN(const Tensor values,
                              predict.Transform(SampleOf(given, 0), model.recipe->SizeMultiple()));
      const Tensor result = ToPixels(values);
      BELFRY_RETURN_IF_ERROR(
          CheckGridSize(chosen.size() * parts, result.shape()[0], result.shape()[1]));
      BELFRY_ASSIGN_OR_RETURN(cells.emplace_back(), ShownLike(result, given));
      cells.push_back(result);
      if (shows_truth) {
        BELFRY_ASSIGN_OR_RETURN(cells.emplace_back(), ShownLike(result, (*sample)[1]));
      }
    }
  }
  if (cells.empty()) return Invalid("there is no sample to show");
  const int64_t groups = std::max<int64_t>(std::sqrt(cells.size()) / parts, 1);
  return TileMiddles(cells, groups * parts);
}

}  // namespace belfry::internal
