#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "belfry/base/log.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/cli/commands.h"
#include "belfry/cli/graph_report.h"
#include "belfry/cli/input_pictures.h"
#include "belfry/cli/picture_function.h"
#include "belfry/cli/run_data.h"
#include "belfry/cli/trained_run.h"
#include "belfry/data/folder_listing.h"
#include "belfry/formats/image.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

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

// <stem><extension>, or else <stem>-2<extension> and so on.
fs::path UnusedPath(const fs::path& stem, std::string_view extension) {
  fs::path path = absl::StrCat(stem.string(), extension);
  std::error_code error;
  for (int number = 2; fs::exists(fs::symlink_status(path, error)); ++number) {
    path = absl::StrCat(stem.string(), "-", number, extension);
  }
  return path;
}

std::vector<double> Probabilities(const Tensor& logits) {
  std::vector<double> values(logits.num_elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = logits.At(i);
  const double greatest = std::ranges::max(values);
  double sum = 0;
  for (double& value : values) sum += value = std::exp(value - greatest);
  for (double& value : values) value /= sum;
  return values;
}

// predictions.jsonl, which holds each line from the moment that it is known.
class RecordFile {
 public:
  explicit RecordFile(const fs::path& folder)
      : path_(UnusedPath(folder / "predictions", ".jsonl")) {}

  absl::Status Add(const std::string& line) {
    if (!file_.is_open()) file_.open(path_, std::ios::app);
    if (file_ << line << std::flush) {
      size_ += line.size();
      return absl::OkStatus();
    }
    const int error = errno;
    file_.close();
    std::error_code ignored;
    fs::resize_file(path_, size_, ignored);  // To its last whole line.
    return absl::ErrnoToStatus(error == 0 ? EIO : error, "cannot write " + path_.string());
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  std::ofstream file_;
  size_t size_ = 0;
};

class FilePredictor {
 public:
  FilePredictor(const PredictArguments& arguments, const Job& job, const PictureFunction& function,
                std::vector<std::string> class_names)
      : arguments_(arguments),
        job_(job),
        function_(function),
        class_names_(std::move(class_names)) {}

  // All are listed first, so that no result is taken for an input.
  absl::Status Run() {
    std::vector<PictureFile> files;
    for (const std::string& input : arguments_.inputs) {
      const absl::StatusOr<std::vector<PictureFile>> listed = ListPictures(input);
      if (listed.ok()) files.insert(files.end(), listed->begin(), listed->end());
      if (!listed.ok()) Skip(input, listed.status());
    }
    std::vector<std::string> paths;
    for (const PictureFile& file : files) paths.push_back(file.path);
    const DataFlow pictures = classifies() ? AsTestSamples(job_, paths) : Fitted(job_, paths);
    for (int64_t i = 0; i < std::ssize(files); ++i) {
      const absl::StatusOr<Tensor> result = Predict(pictures, i, paths[i]);
      if (!result.ok()) {
        Skip(files[i].path, result.status());
        continue;
      }
      BELFRY_RETURN_IF_ERROR(classifies() ? ReportClasses(files[i], *result)
                                          : Save(files[i], *result));
    }
    if (records_) Log(absl::StrCat("Wrote ", records_->path().string(), "."));
    if (!IsClosedPipe(printing_)) BELFRY_RETURN_IF_ERROR(printing_);
    if (skipped_ == 0) return absl::OkStatus();
    return Invalid(skipped_, " of ", done_ + skipped_, " inputs gave no result");
  }

 private:
  bool classifies() const { return function_.output().rank() == 2; }

  void Skip(const fs::path& path, const absl::Status& reason) {
    const bool is_named = reason.message().find(path.string()) != std::string_view::npos;
    Log(absl::StrCat("Skipped: ", is_named ? "" : path.string() + ": ", reason.message()));
    ++skipped_;
  }

  // Results that go to files go on without their lines.
  absl::Status Print(const PictureFile& file, std::string_view result) {
    if (printing_.ok())
      printing_ = PrintResult(absl::StrCat(PrintableName(file.path.string()), result, "\n"));
    return arguments_.out.empty() ? printing_ : absl::OkStatus();
  }

  // Logits, or a picture.
  absl::StatusOr<Tensor> Predict(const DataFlow& pictures, int64_t index,
                                 const std::string& path) const try {
    BELFRY_ASSIGN_OR_RETURN(const FlowEntry entry, pictures.Get(index));
    if (!entry.value) return Invalid(entry.skipped.back().reason);
    const Tensor& picture = entry.value->at(0);
    if (picture.shape().rank() != 3) return Invalid("the model's sample is ", picture.type());
    if (!classifies()) {
      BELFRY_ASSIGN_OR_RETURN(const Tensor result,
                              function_.Transform(picture, job_.model.recipe->SizeMultiple()));
      // The result is as deep as the run's data.
      return WithAlphaOf(job_, path, picture.dtype() == kU8 ? ToPixels(result) : result.Cast(kF32));
    }
    BELFRY_ASSIGN_OR_RETURN(Tensor logits, function_(AsBatch(picture)));
    if (!AllFinite(logits)) return Invalid("the model gives a NaN or an infinity");
    return logits;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("there is not enough memory for it");
  }

  absl::Status Save(const PictureFile& file, const Tensor& picture) {
    const fs::path path =
        UnusedPath(arguments_.out / file.name.parent_path() / file.name.stem(), ".png");
    CreateParent(path);
    if (const absl::Status status =
            (picture.dtype() == kU8 ? WritePng : WriteDeepPng)(path, picture);
        !status.ok()) {
      Skip(file.path, status);
      return absl::OkStatus();
    }
    ++done_;
    return Print(file, " -> " + PrintableName(path.string()));
  }

  absl::Status ReportClasses(const PictureFile& file, const Tensor& logits) {
    const std::vector<double> probabilities = Probabilities(logits);
    std::vector<size_t> labels(probabilities.size());
    std::iota(labels.begin(), labels.end(), 0);
    std::ranges::stable_sort(labels, std::greater(), [&](size_t i) { return probabilities[i]; });
    labels.resize(std::min<size_t>(labels.size(), arguments_.top));

    std::vector<std::string> shown;
    std::vector<std::string> json;
    for (const size_t label : labels) {
      const std::string name =
          label < class_names_.size() ? class_names_[label] : absl::StrCat(label);
      shown.push_back(
          absl::StrFormat("%s (%.1f%%)", PrintableName(name), 100 * probabilities[label]));
      json.push_back(absl::StrFormat(R"({"label": %d, "name": %s, "probability": %s})", label,
                                     JsonText(name), JsonNumber(probabilities[label])));
    }
    if (!arguments_.out.empty()) {
      if (!records_) records_.emplace(arguments_.out);
      BELFRY_RETURN_IF_ERROR(
          records_->Add(absl::StrCat("{\"file\": ", JsonText(file.path.string()),
                                     ", \"classes\": [", absl::StrJoin(json, ", "), "]}\n")));
    }
    ++done_;
    return Print(file, ": " + absl::StrJoin(shown, ", "));
  }

  const PredictArguments& arguments_;
  const Job& job_;
  PictureFunction function_;
  std::vector<std::string> class_names_;
  std::optional<RecordFile> records_;
  absl::Status printing_;
  int64_t done_ = 0;
  int64_t skipped_ = 0;
};

}  // namespace

absl::Status RunPredict(const PredictArguments& arguments, const std::vector<Model>& models) {
  BELFRY_ASSIGN_OR_RETURN(TrainedRun run, LoadRun(arguments.run, models, RunUse::kPredict));
  BELFRY_RETURN_IF_ERROR(run.job.data.obstacle);
  const bool transforms = HasTensor(run.inference, kPrediction);
  if (!transforms && !HasTensor(run.inference, kLogits)) {
    return WrongCall(Invalid("the model ", run.job.model_name,
                             " names neither \"prediction\" nor \"logits\"",
                             HasTensor(run.inference, kSamples) ? "; try `sample`" : ""));
  }
  BELFRY_ASSIGN_OR_RETURN(const PictureFunction function,
                          PictureFunction::Of(run.trainer.session(), run.inference,
                                              transforms ? kPrediction : kLogits));
  if (transforms && arguments.out.empty()) {
    return WrongCall(Invalid("--out is needed: the folder for the pictures"));
  }
  std::error_code error;
  if (!arguments.out.empty()) fs::create_directories(arguments.out, error);
  if (error) return WrongCall(Invalid("cannot create ", arguments.out, ": ", error.message()));
  BELFRY_ASSIGN_OR_RETURN(auto class_names, ReadClassNames(arguments.run.folder));
  return FilePredictor(arguments, run.job, function, std::move(class_names)).Run();
}

}  // namespace belfry::internal
