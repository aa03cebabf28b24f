#include <cerrno>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/cli/batches.h"
#include "belfry/cli/commands.h"
#include "belfry/cli/grids.h"
#include "belfry/cli/trained_run.h"
#include "belfry/formats/elements.h"
#include "belfry/formats/image.h"
#include "belfry/formats/npy.h"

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

absl::Status WriteSamples(const TrainedRun& run, const fs::path& path, int64_t count,
                          bool as_grid) {
  BELFRY_ASSIGN_OR_RETURN(const Sampler sampler, Sampler::Of(run.job, run.inference));
  CreateParent(path);
  if (!as_grid) return WriteArray(path, count, sampler);
  BELFRY_ASSIGN_OR_RETURN(const Tensor grid, sampler.Grid(count));
  return WritePng(path, grid);
}

absl::Status WriteComparisons(TrainedRun& run, const fs::path& path, int64_t count, bool as_grid) {
  if (!as_grid) {
    return WrongCall(Invalid("the model ", run.job.model_name, " makes pictures from pictures; ",
                             "write a .png to compare them, or use `predict`"));
  }
  BELFRY_ASSIGN_OR_RETURN(const PictureFunction predict,
                          PictureFunction::Of(run.trainer.session(), run.inference, kPrediction));
  absl::StatusOr<Dataset> data = OpenSamples(run.job, DataSplit::kTest);
  if (absl::IsFailedPrecondition(data.status())) {
    Log("No data is held out, so the grid shows pictures from all of it.");
    data = OpenSamples(run.job, DataSplit::kTrain);
  }
  BELFRY_RETURN_IF_ERROR(data.status());
  BELFRY_ASSIGN_OR_RETURN(const Tensor grid,
                          ComparisonGrid(run.job, predict, data->samples, count));
  CreateParent(path);
  return WritePng(path, grid);
}

}  // namespace

absl::Status RunSample(const SampleArguments& arguments, const std::vector<Model>& models) {
  const fs::path out = arguments.out;
  const std::string extension = absl::AsciiStrToLower(out.extension().string());
  const bool as_grid = extension == ".png";
  if (!as_grid && extension != ".npy") {
    return WrongCall(Invalid("--out must end in .png or .npy, unlike ", Quoted(arguments.out)));
  }
  BELFRY_ASSIGN_OR_RETURN(TrainedRun run, LoadRun(arguments.run, models, RunUse::kSample));
  const bool compares =
      !HasTensor(run.inference, kSamples) && HasTensor(run.inference, kPrediction);
  BELFRY_RETURN_IF_ERROR(compares ? WriteComparisons(run, out, arguments.count, as_grid)
                                  : WriteSamples(run, out, arguments.count, as_grid));
  Log(absl::StrCat("Wrote samples of step ", run.step, " to ", arguments.out, "."));
  return absl::OkStatus();
}

}  // namespace belfry::internal
