// `sample` for pictures: a grid, or an array.
#include <cerrno>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/wrong_call.h"
#include "belfry/formats/elements.h"
#include "belfry/formats/image.h"
#include "belfry/formats/npy_internal.h"
#include "belfry/tasks/output.h"
#include "belfry/tasks/pictures/grids.h"
#include "belfry/tasks/pictures/picture_task.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

// Holds one chunk at a time. The file takes its name once it is whole.
absl::Status WriteArray(const fs::path& path, int64_t count, const Sampler& sampler) {
  const fs::path temporary = path.string() + ".tmp";
  std::ofstream file(temporary, std::ios::binary);
  const absl::Cleanup remover = [&] { std::remove(temporary.c_str()); };
  for (int64_t first = 0; first < count && file.good(); first += sampler.chunk_size()) {
    BELFRY_ASSIGN_OR_RETURN(const Tensor chunk, sampler.Chunk(first, count));
    if (first == 0) {
      TensorType type = chunk.type();
      type.shape[0] = count;
      file << NpyHeader(type);
    }
    file << BytesOf(chunk);
  }
  if (file.good()) file.close();
  if (file.good()) return RenameDurably(temporary, path);
  const int error = errno;
  return absl::ErrnoToStatus(error == 0 ? EIO : error, "cannot write " + path.string());
}

absl::StatusOr<Tensor> CompareOnHeldOutData(const TaskModel& model, int64_t count) {
  absl::StatusOr<Dataset> data = model.open(DataSplit::kTest);
  if (absl::IsFailedPrecondition(data.status())) {
    Log("No data is held out, so the grid shows pictures from all of it.");
    data = model.open(DataSplit::kTrain);
  }
  BELFRY_RETURN_IF_ERROR(data.status());
  return ComparisonGrid(model, data->samples, count);
}

}  // namespace

absl::Status PictureTask::Sample(const TaskModel& model, const SampleRequest& request) const {
  const bool as_grid = HasExtension(request.out, ".png");
  if (!as_grid && !HasExtension(request.out, ".npy")) {
    return WrongCall(
        Invalid("--out must end in .png or .npy, unlike ", Quoted(request.out.string())));
  }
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
  if (!as_grid) return WriteArray(request.out, request.count, sampler);
  BELFRY_ASSIGN_OR_RETURN(const Tensor grid, sampler.Grid(request.count));
  return WritePng(request.out, grid);
}

}  // namespace belfry::internal
