// `sample` for pictures: a grid, an array, or an animation.
#include <cerrno>
#include <fstream>
#include <functional>

#include "absl/cleanup/cleanup.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/wrong_call.h"
#include "belfry/formats/animation.h"
#include "belfry/formats/elements.h"
#include "belfry/formats/image.h"
#include "belfry/formats/npy_internal.h"
#include "belfry/formats/pixels.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/output.h"
#include "belfry/tasks/pictures/chosen_samples.h"
#include "belfry/tasks/pictures/grids.h"
#include "belfry/tasks/pictures/picture_task.h"
#include "belfry/tasks/pictures/picture_tensors.h"
#include "belfry/tasks/tensor_names.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

// Holds one chunk at a time. The file takes its name once it is whole.
absl::Status WriteArray(const fs::path& path, int64_t count,
                        const std::function<absl::StatusOr<Tensor>(int64_t first)>& chunk_from) {
  const fs::path temporary = path.string() + ".tmp";
  std::ofstream file(temporary, std::ios::binary);
  const absl::Cleanup remover = [&] { std::remove(temporary.c_str()); };
  for (int64_t first = 0; first < count && file.good();) {
    BELFRY_ASSIGN_OR_RETURN(const Tensor chunk, chunk_from(first));
    if (first == 0) {
      TensorType type = chunk.type();
      type.shape[0] = count;
      file << NpyHeader(type);
    }
    file << BytesOf(chunk);
    first += chunk.shape()[0];
  }
  if (file.good()) file.close();
  if (file.good()) return RenameDurably(temporary, path);
  const int error = errno;
  return absl::ErrnoToStatus(error == 0 ? EIO : error, "cannot write " + path.string());
}

absl::StatusOr<Tensor> CompareOnHeldOutData(const TaskModel& model, int64_t count) {
  const auto remark = [] {
    Log("No data is held out, so the grid shows pictures from all of it.");
  };
  BELFRY_ASSIGN_OR_RETURN(const Dataset data, OpenHeldOutOrAll(model, remark));
  return ComparisonGrid(model, data.samples, count);
}

absl::Status WriteChosen(const TaskModel& model, const SampleRequest& request) {
  constexpr int kFramesPerSecond = 25;
  BELFRY_ASSIGN_OR_RETURN(const ChosenSamples chosen, ChooseSamples(model, request));
  BELFRY_ASSIGN_OR_RETURN(const Tensor first, chosen.picture(0));
  CreateParent(request.out);
  if (HasExtension(request.out, ".npy"))
    return WriteArray(request.out, chosen.count, chosen.picture);
  const Shape& shape = first.shape();
  BELFRY_RETURN_IF_ERROR(CheckGridSize(chosen.count, shape[1], shape[2]));
  BELFRY_ASSIGN_OR_RETURN(Tensor all,
                          Tensor::Allocate({kU8, {chosen.count, shape[1], shape[2], shape[3]}}));
  Place(first, 0, all);
  for (int64_t i = 1; i < chosen.count; ++i) {
    BELFRY_ASSIGN_OR_RETURN(const Tensor picture, chosen.picture(i));
    Place(picture, i, all);
  }
  if (HasExtension(request.out, ".webp")) return WriteAnimation(request.out, all, kFramesPerSecond);
  BELFRY_ASSIGN_OR_RETURN(const Tensor grid, TileImages(all, chosen.columns));
  return WritePng(request.out, grid);
}

}  // namespace

absl::Status PictureTask::Sample(const TaskModel& model, const SampleRequest& request) const {
  const bool as_grid = HasExtension(request.out, ".png");
  if (!as_grid && !HasExtension(request.out, ".npy") &&
      !(request.latents.frames > 0 && HasExtension(request.out, ".webp"))) {
    return WrongCall(Invalid("--out must end in .png or .npy, or with --frames in .webp, unlike ",
                             Quoted(request.out.string())));
  }
  if (request.latents != SampleRequest::Latents()) return WriteChosen(model, request);
  if (!model.Names(kSamples) && model.Names(kPrediction)) {
    if (!as_grid) {
      return WrongCall(Invalid("the model ", model.name, " makes pictures from pictures; ",
                               "write a .png to compare them, or use `predict`"));
    }
    BELFRY_ASSIGN_OR_RETURN(const Tensor grid, CompareOnHeldOutData(model, request.count));
    CreateParent(request.out);
    return WritePng(request.out, grid);
  }
  BELFRY_ASSIGN_OR_RETURN(const Sampler sampler, Sampler::Of(model));
  CreateParent(request.out);
  if (!as_grid)
    return WriteArray(request.out, request.count,
                      [&](int64_t first) { return sampler.Chunk(first, request.count); });
  BELFRY_ASSIGN_OR_RETURN(const Tensor grid, sampler.Grid(request.count));
  return WritePng(request.out, grid);
}

}  // namespace belfry::internal
