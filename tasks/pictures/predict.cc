// `predict` for pictures: their classes, the pictures that a model makes of them, or their places
// in a generator's latent space.
#include <algorithm>
#include <variant>

#include "belfry/base/log.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/data/folder_listing.h"
#include "belfry/data/image_files.h"
#include "belfry/formats/image_internal.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/pixels_internal.h"
#include "belfry/tasks/output.h"
#include "belfry/tasks/pictures/own_samples.h"
#include "belfry/tasks/pictures/picture_function.h"
#include "belfry/tasks/pictures/picture_task.h"
#include "belfry/tasks/pictures/picture_tensors.h"
#include "belfry/tasks/pictures/projection.h"
#include "belfry/tasks/pictures/receptive_field.h"
#include "belfry/tasks/pictures/tiles.h"
#include "belfry/tasks/pictures/top_classes.h"
#include "belfry/tasks/pictures/transparency.h"
#include "belfry/tasks/tensor_names.h"
#include "belfry/trainers/loop/checkpoint_internal.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxBatch = 32;
constexpr int64_t kMaxBatchPixels = 1 << 15;

struct PictureFile {
  fs::path path;
  fs::path name;  // Within the folder that the user named, if any.
};

absl::StatusOr<std::vector<PictureFile>> ListPictures(const fs::path& input) {
  if (std::error_code error; !fs::is_directory(input, error)) {
    return std::vector<PictureFile>{{input, input.filename()}};
  }
  BELFRY_ASSIGN_OR_RETURN(FolderEntries top, ReadFolder(input));
  BELFRY_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListImages(input, std::move(top)));
  if (names.empty()) return Invalid(input.string(), " holds no pictures");
  std::vector<PictureFile> files;
  for (const std::string& name : names) files.push_back({input / name, name});
  return files;
}

class FilePredictor {
 public:
  using Method = std::variant<PictureFunction, Projector>;

  // With `asks_recipe`, `preprocessing` only stands in for the model's own Samples().
  FilePredictor(const PredictRequest& request, const TaskModel& model, Method method,
                Preprocessing preprocessing, bool asks_recipe)
      : request_(request),
        model_(model),
        method_(std::move(method)),
        may_batch_(function() != nullptr &&
                   KeepsSamplesApart(function()->output(), function()->input())),
        preprocessing_(std::move(preprocessing)),
        asks_recipe_(asks_recipe) {}

  // All are listed first, so that no result is taken for an input.
  absl::Status Run() {
    std::vector<PictureFile> files;
    for (const std::string& input : request_.inputs) {
      const absl::StatusOr<std::vector<PictureFile>> listed = ListPictures(input);
      if (listed.ok()) files.insert(files.end(), listed->begin(), listed->end());
      if (!listed.ok()) Skip(input, listed.status());
    }
    std::vector<std::string> paths;
    for (const PictureFile& file : files) paths.push_back(file.path);
    const DataFlow pictures = Prepare(paths);
    for (int64_t i = 0; i < std::ssize(files); ++i) {
      const absl::StatusOr<Tensor> picture = Read(pictures, i);
      if (!picture.ok() || !FitsIntoBatch(*picture)) BELFRY_RETURN_IF_ERROR(Flush());
      if (!picture.ok()) {
        Skip(files[i].path, picture.status());
        continue;
      }
      waiting_files_.push_back(files[i]);
      waiting_.push_back(*picture);
      if (!FitsIntoBatch(*picture)) BELFRY_RETURN_IF_ERROR(Flush());
    }
    BELFRY_RETURN_IF_ERROR(Flush());
    if (records_) Log(absl::StrCat("Wrote ", records_->path().string(), "."));
    if (!IsClosedPipe(printing_)) BELFRY_RETURN_IF_ERROR(printing_);
    if (skipped_ == 0) return absl::OkStatus();
    return Invalid(skipped_, " of ", done_ + skipped_, " inputs gave no result");
  }

 private:
  // One of these two is null.
  const PictureFunction* function() const { return std::get_if<PictureFunction>(&method_); }
  const Projector* projector() const { return std::get_if<Projector>(&method_); }
  bool classifies() const { return function() != nullptr && function()->output().rank() == 2; }

  // An entry for each path, whose first tensor is the picture as the model takes it.
  DataFlow Prepare(const std::vector<std::string>& paths) const {
    if (asks_recipe_ && !paths.empty()) {
      const absl::StatusOr<DataFlow> own = ThroughOwnSamples(
          model_, std::ssize(paths), [&](const fs::path& /*data*/, const DatasetOptions& options) {
            ImageFiles files{.paths = paths};
            if (options.labels != LabelUse::kIgnore) files.labels.values.resize(paths.size());
            PictureFormat format = preprocessing_.format;
            format.image = options.format;
            return ImageFileFlow(std::move(files), /*base=*/{}, format);
          });
      if (own.ok()) return *own;
      Log(absl::StrCat(
          "Warning: the model's Samples() does not take these pictures one for one from ",
          "OpenDataset(), so they are only fitted to its input: ", own.status().message()));
    }
    return preprocessing_.Apply(
        ImageFileFlow({.paths = paths}, /*base=*/{}, preprocessing_.format));
  }

  void Skip(const fs::path& path, const absl::Status& reason) {
    const bool is_named = reason.message().find(path.string()) != std::string_view::npos;
    Log(absl::StrCat("Skipped: ", is_named ? "" : path.string() + ": ", reason.message()));
    ++skipped_;
  }

  // Results that go to files go on without their lines.
  absl::Status Print(const PictureFile& file, std::string_view result) {
    if (printing_.ok())
      printing_ = PrintResult(absl::StrCat(PrintableName(file.path.string()), result, "\n"));
    return request_.out.empty() ? printing_ : absl::OkStatus();
  }

  static absl::Status OutOfMemory() {
    return absl::ResourceExhaustedError("there is not enough memory for it");
  }

  static absl::StatusOr<Tensor> Read(const DataFlow& pictures, int64_t index) try {
    BELFRY_ASSIGN_OR_RETURN(const FlowEntry entry, pictures.Get(index));
    if (!entry.value) return Invalid(entry.skipped.back().reason);
    const Tensor& picture = entry.value->at(0);
    if (picture.shape().rank() != 3) return Invalid("the model's sample is ", picture.type());
    return picture;
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }

  bool FitsIntoBatch(const Tensor& picture) const {
    const int64_t pixels = picture.shape()[0] * picture.shape()[1] * (std::ssize(waiting_) + 1);
    return waiting_.empty() || (may_batch_ && waiting_[0].type() == picture.type() &&
                                waiting_.size() < kMaxBatch && pixels <= kMaxBatchPixels);
  }

  // For each of the pictures: its logits, or a picture as deep as the run's data and then perhaps
  // its latent.
  absl::StatusOr<std::vector<Datapoint>> Predict(const std::vector<Tensor>& pictures) const try {
    std::vector<Datapoint> results;
    if (projector() != nullptr) {
      BELFRY_ASSIGN_OR_RETURN(const Projector::Result found,
                              projector()->Project(pictures[0], request_.steps));
      results.push_back({AsDeepAs(pictures[0], found.picture), found.point.latent});
    } else if (classifies()) {
      BELFRY_ASSIGN_OR_RETURN(const Tensor logits, (*function())(AsBatch(pictures)));
      if (!AllFinite(logits)) return Invalid("the model gives a NaN or an infinity");
      for (int64_t i = 0; i < std::ssize(pictures); ++i) results.push_back({logits.Rows(i, 1)});
    } else if (pictures.size() == 1) {
      BELFRY_ASSIGN_OR_RETURN(const Tensor made,
                              TransformInTiles(*function(), pictures[0],
                                               preprocessing_.size_multiple, request_.memory_mib));
      results.push_back({made});
    } else {
      BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> made,
                              function()->Transform(pictures, preprocessing_.size_multiple));
      for (const Tensor& values : made) results.push_back({AsDeepAs(pictures[0], values)});
    }
    return results;
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }

  // If a batch fails, its pictures are tried one by one, to skip only those at fault.
  absl::Status Flush() {
    const std::vector<Tensor> pictures = std::exchange(waiting_, {});
    const std::vector<PictureFile> files = std::exchange(waiting_files_, {});
    const std::vector<Datapoint> together =
        pictures.size() > 1 ? Predict(pictures).value_or(std::vector<Datapoint>())
                            : std::vector<Datapoint>();
    for (size_t i = 0; i < files.size(); ++i) {
      const absl::StatusOr<std::vector<Datapoint>> own =
          together.empty() ? Predict({pictures[i]}) : std::vector<Datapoint>(1, together[i]);
      if (!own.ok()) {
        Skip(files[i].path, own.status());
        continue;
      }
      BELFRY_RETURN_IF_ERROR(classifies() ? ReportClasses(files[i], own->front()[0])
                                          : Save(files[i], own->front()));
    }
    return absl::OkStatus();
  }

  absl::Status Write(const PictureFile& file, const Datapoint& result, const fs::path& path) const
      try {
    Tensor picture = result[0];
    if (projector() == nullptr) {
      BELFRY_ASSIGN_OR_RETURN(picture,
                              WithAlphaOf(file.path, preprocessing_.format.image, picture));
    }
    CreateParent(path);
    BELFRY_RETURN_IF_ERROR((picture.dtype() == kU8 ? WritePng : WriteDeepPng)(path, picture));
    return result.size() > 1
               ? WriteNpy(UnusedPath(path.parent_path() / path.stem(), ".npy"), result[1])
               : absl::OkStatus();
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }

  absl::Status Save(const PictureFile& file, const Datapoint& result) {
    const fs::path path =
        UnusedPath(request_.out / file.name.parent_path() / file.name.stem(), ".png");
    if (const absl::Status status = Write(file, result, path); !status.ok()) {
      Skip(file.path, status);
      return absl::OkStatus();
    }
    ++done_;
    return Print(file, " -> " + PrintableName(path.string()));
  }

  absl::Status ReportClasses(const PictureFile& file, const Tensor& logits) {
    const TopClasses top = TopClassesOf(logits, model_.class_names, request_.top);
    if (!request_.out.empty()) {
      if (!records_) records_.emplace(request_.out);
      BELFRY_RETURN_IF_ERROR(records_->Add(file.path, top));
    }
    ++done_;
    return Print(file, ": " + top.text);
  }

  const PredictRequest& request_;
  const TaskModel& model_;
  Method method_;
  bool may_batch_;
  Preprocessing preprocessing_;
  bool asks_recipe_;
  std::vector<Tensor> waiting_;
  std::vector<PictureFile> waiting_files_;
  std::optional<RecordFile> records_;
  absl::Status printing_;
  int64_t done_ = 0;
  int64_t skipped_ = 0;
};

absl::Status CreateFolder(const std::string& out) {
  std::error_code error;
  if (!out.empty()) fs::create_directories(out, error);
  return error ? WrongCall(Invalid("cannot create ", out, ": ", error.message()))
               : absl::OkStatus();
}

absl::Status ProjectPictures(const TaskModel& model, const PredictRequest& request, ResizeFit fit) {
  BELFRY_ASSIGN_OR_RETURN(const Projector projector, Projector::Of(model));
  if (request.out.empty())
    return WrongCall(Invalid("--out is needed: the folder for the pictures and their latents"));
  BELFRY_RETURN_IF_ERROR(CreateFolder(request.out));
  Preprocessing fitted{.format = {FormatOf(projector.shape(), fit)}};
  fitted.format.image.content = ImageContent::kPicture;
  return FilePredictor(request, model, projector, fitted, /*asks_recipe=*/false).Run();
}

}  // namespace

absl::Status PictureTask::Predict(const TaskModel& model, const PredictRequest& request) const {
  const bool transforms = request.reverse || model.Names(kPrediction);
  if (!transforms && !model.Names(kLogits)) {
    if (model.Names(kSamples))
      return ProjectPictures(model, request, model.request.options.format.fit);
    return WrongCall(
        Invalid("the model ", model.name, " names neither \"prediction\" nor \"logits\""));
  }
  const char* const name = request.reverse ? kReversePrediction
                           : transforms    ? kPrediction
                                           : kLogits;
  BELFRY_ASSIGN_OR_RETURN(const PictureFunction function,
                          PictureFunction::Of(model.inference, name));
  if (transforms && request.out.empty()) {
    return WrongCall(Invalid("--out is needed: the folder for the pictures"));
  }
  const std::optional<Preprocessing> known = Known(model, function.input_index());
  if (!known && own_samples_ != OwnSamples::kPresent) {
    return WrongCall(Invalid("the model ", model.name,
                             " has code of its own that prepares its pictures, ",
                             "which this program lacks. Give it prepared arrays in an npz file",
                             record_ ? ", or set trainer.without_recipe to true" : ""));
  }
  BELFRY_RETURN_IF_ERROR(CreateFolder(request.out));
  return FilePredictor(request, model, function,
                       known.value_or(Usual(model, function.input_index())),
                       /*asks_recipe=*/!known)
      .Run();
}

}  // namespace belfry::internal
