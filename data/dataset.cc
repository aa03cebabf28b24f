#include "belfry/data/dataset.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/array_files.h"
#include "belfry/data/image_arrays.h"
#include "belfry/data/image_files.h"
#include "belfry/data/list_file.h"
#include "belfry/data/splits.h"
#include "belfry/formats/image.h"
#include "belfry/formats/image_internal.h"

namespace belfry {
namespace internal {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxWrappingFolders = 8;

// What a path holds, before any of it is held out.
struct Found {
  Dataset dataset;  // Its description names the format only.
  bool is_split = false;
};

// Finds the samples of one split. The test part follows what is decided on the training part.
class DatasetReader {
 public:
  DatasetReader(fs::path path, DatasetOptions options, DataContext& context)
      : path_(std::move(path)), options_(std::move(options)), context_(context) {}

  absl::StatusOr<Found> Read() {
    std::error_code ignored;
    return fs::is_directory(path_, ignored) ? ReadFolderAtPath() : ReadFileAtPath();
  }

 private:
  absl::StatusOr<Found> ReadFolderAtPath() {
    fs::path folder = path_;
    BELFRY_ASSIGN_OR_RETURN(FolderEntries top, ReadFolder(folder));
    // Unpacking an archive often leaves a folder around the data's own.
    for (int depth = 0; depth < kMaxWrappingFolders && top.files.empty() && top.folders.size() == 1;
         ++depth) {
      if (IsKnownClass(top.folders[0])) break;
      folder /= top.folders[0];
      BELFRY_ASSIGN_OR_RETURN(top, ReadFolder(folder));
    }
    BELFRY_ASSIGN_OR_RETURN(auto arrays, ReadArrayFolder(folder, top.files, options_));
    if (arrays) return FromArrays(*std::move(arrays));

    BELFRY_ASSIGN_OR_RETURN(const auto parts,
                            InFile(folder, FindSplitNames(top.folders, context_)));
    if (parts) {
      folder /= parts->Of(options_.split);
      BELFRY_ASSIGN_OR_RETURN(top, ReadFolder(folder));
    }
    BELFRY_ASSIGN_OR_RETURN(ImageFiles files, FindImageFiles(folder, std::move(top)));
    LabelByFolders(files);
    bool is_split = parts.has_value();
    if (!is_split && !files.labels.values.empty()) {
      std::vector<std::string_view> within_classes;
      for (const std::string& path : files.paths) within_classes.push_back(FolderAt(path, 1));
      BELFRY_ASSIGN_OR_RETURN(is_split, KeepPart(within_classes, files));
    }
    if (IsTestPart(is_split)) BELFRY_RETURN_IF_ERROR(DecideOnTrainingPart());
    // One folder is not yet a class, and neither are the folders of a test part alone.
    const bool knows_classes = !decided().class_names.empty() || decided().labels_are_numbers;
    if (!knows_classes && (files.labels.names.size() < 2 || IsTestPart(is_split)))
      files.labels = {};
    if (!knows_classes && !parts)
      BELFRY_RETURN_IF_ERROR(RefuseTestPartAsClass(folder, files.labels));
    return FromFiles(std::move(files), path_, absl::StrCat("files in ", folder.string()), is_split);
  }

  absl::Status RefuseTestPartAsClass(const fs::path& folder, const Labels& labels) const {
    if (options_.labels == LabelUse::kIgnore || context_.began_without_record())
      return absl::OkStatus();
    const auto found = std::ranges::find_if(labels.names, IsTestName);
    if (found == labels.names.end()) return absl::OkStatus();
    return Invalid(
        folder.string(), " has the folder ", Quoted(*found),
        " but none for training, so it is unclear whether that is a class or a test part. Move the "
        "training pictures into a folder \"train\" beside it, or give the class another name");
  }

  absl::StatusOr<Found> ReadFileAtPath() {
    BELFRY_ASSIGN_OR_RETURN(auto arrays, ReadArrayFile(path_, options_, context_));
    if (arrays) return FromArrays(*std::move(arrays));
    if (StartsLikeImage(ReadMagic(path_).value_or("")) || HasImageExtension(path_.string())) {
      return Invalid(path_.string(),
                     " is a single picture; give the folder that holds the pictures");
    }
    BELFRY_ASSIGN_OR_RETURN(ImageList list,
                            ReadListFile(path_, options_.labels != LabelUse::kIgnore));
    const std::vector<std::string_view> parts(list.splits.begin(), list.splits.end());
    BELFRY_ASSIGN_OR_RETURN(const bool is_split, KeepPart(parts, list.files));
    if (IsTestPart(is_split)) BELFRY_RETURN_IF_ERROR(DecideOnTrainingPart());
    return FromFiles(std::move(list.files), path_.parent_path(), "list file", is_split);
  }

  // Whether `parts` names a training and a test part. Only the wanted one is then left.
  absl::StatusOr<bool> KeepPart(std::span<const std::string_view> parts, ImageFiles& files) const {
    BELFRY_ASSIGN_OR_RETURN(const auto positions,
                            InFile(path_, PositionsInPart(parts, options_.split, context_)));
    if (positions) KeepFiles(*positions, files);
    return positions.has_value();
  }

  absl::StatusOr<Found> FromFiles(ImageFiles files, const fs::path& base, std::string kind,
                                  bool is_split) {
    if (options_.labels == LabelUse::kIgnore) files.labels = {};
    BELFRY_RETURN_IF_ERROR(Number(files.labels, is_split));
    std::optional<PixelRange>& range = decided().pixel_range;
    if (!range) range = ProbePixelRange(files, options_.format, context_);
    if (*range == kWordRange || *range == kUnitRange) absl::StrAppend(&kind, Described(*range));
    Labels labels = files.labels;
    return Finish(
        ImageFileFlow(std::move(files), base, {options_.format, *range, decided().has_fine_levels}),
        std::move(labels), std::move(kind), is_split);
  }

  absl::StatusOr<Found> FromArrays(ImageArrays arrays) {
    const TensorType type = arrays.images.type();
    BELFRY_RETURN_IF_ERROR(WithContext(CheckImageArray(type), path_.string()));
    Labels labels;
    if (arrays.labels && options_.labels != LabelUse::kIgnore) {
      BELFRY_ASSIGN_OR_RETURN(labels, InFile(path_, LabelsOfArray(*arrays.labels, type.shape[0])));
    }
    BELFRY_RETURN_IF_ERROR(Number(labels, arrays.is_split));
    BELFRY_ASSIGN_OR_RETURN(const bool is_plain, HoldsPlainBytes(arrays.images));
    if (IsTestPart(arrays.is_split) && !is_plain) BELFRY_RETURN_IF_ERROR(DecideOnTrainingPart());
    std::optional<PixelRange>& known = decided().pixel_range;
    const RangeQuestion question = {path_.string(), known, context_.began_without_record()};
    BELFRY_ASSIGN_OR_RETURN(const PixelRange range,
                            InFile(path_, ChoosePixelRange(arrays.images, question)));
    if (!known && !context_.began_without_record()) {
      BELFRY_ASSIGN_OR_RETURN(decided().has_fine_levels, HasFineLevels(arrays.images, range));
    }
    if (!IsTestPart(arrays.is_split)) known = range;
    if (!is_plain) absl::StrAppend(&arrays.kind, Described(range));
    const DataFlow samples = ImageArrayFlow(std::move(arrays.images), labels,
                                            {options_.format, range, decided().has_fine_levels});
    return Finish(samples, std::move(labels), std::move(arrays.kind), arrays.is_split);
  }

  static std::string Described(PixelRange range) {
    return absl::StrCat(", black is ", range.black, " and white ", range.white);
  }

  static Found Finish(const DataFlow& samples, Labels labels, std::string kind, bool is_split) {
    const int highest = labels.values.empty() ? -1 : std::ranges::max(labels.values);
    const int classes = std::max<int>(highest + 1, std::ssize(labels.names));
    return {{samples, classes, std::move(labels.names), std::move(kind)}, is_split};
  }

  absl::Status Number(Labels& labels, bool is_split) {
    const bool may_add =
        context_.use().trains && !IsTestPart(is_split) && options_.class_names.empty();
    return WithContext(Renumber(labels, context_, may_add), path_.string());
  }

  absl::Status DecideOnTrainingPart() {
    if (decided().pixel_range) return absl::OkStatus();
    DatasetOptions options = options_;
    options.split = DataSplit::kTrain;
    return DatasetReader(path_, options, context_).Read().status();
  }

  bool IsKnownClass(const std::string& folder) {
    if (options_.labels == LabelUse::kIgnore) return false;
    const bool is_number = folder.find_first_not_of("0123456789") == std::string::npos;
    return (decided().labels_are_numbers && is_number) ||
           std::ranges::count(decided().class_names, ClassName(folder).value_or(folder)) > 0;
  }

  bool IsTestPart(bool is_split) const { return is_split && options_.split == DataSplit::kTest; }
  DataDecisions& decided() { return context_.decided(); }

  fs::path path_;
  DatasetOptions options_;
  DataContext& context_;
};

}  // namespace
}  // namespace internal

absl::StatusOr<Dataset> OpenDataset(const std::filesystem::path& path,
                                    const DatasetOptions& options) {
  BELFRY_RETURN_IF_ERROR(internal::CheckFormat(options.format));
  BELFRY_RETURN_IF_ERROR(internal::CheckShare(options.holdout));
  DatasetOptions wanted = options;
  if (wanted.format.content == ImageContent::kAuto) wanted.format.content = ImageContent::kPicture;
  if (options.test_part && options.split == DataSplit::kTest)
    return options.test_part(path, wanted);
  internal::DataContext context;
  if (!options.class_names.empty()) context.decided().class_names = options.class_names;
  BELFRY_ASSIGN_OR_RETURN(internal::Found found,
                          internal::DatasetReader(path, wanted, context).Read());
  Dataset& dataset = found.dataset;
  if (!found.is_split && options.holdout == 0 && options.split == DataSplit::kTest) {
    return absl::FailedPreconditionError(absl::StrCat(
        path.string(),
        " has no test part; hold out a share of it, or give it the folders train and test"));
  }
  if (!found.is_split) {
    BELFRY_ASSIGN_OR_RETURN(dataset.samples,
                            HoldOutShare(dataset.samples, options.holdout, options.split, context));
  }
  if (options.labels == LabelUse::kRequire && dataset.num_classes == 0) {
    return Invalid(path.string(), " has no labels (", dataset.description,
                   "); put every picture in a folder for its class, or give labels in a list file, "
                   "an npz file or an IDX file");
  }
  BELFRY_RETURN_IF_ERROR(WithContext(internal::CheckAnyUsable(dataset.samples), path.string()));
  dataset.description = absl::StrCat(
      dataset.samples.size(), dataset.samples.size() == 1 ? " picture" : " pictures",
      dataset.num_classes > 1 ? absl::StrCat(" in ", dataset.num_classes, " classes") : "", " (",
      dataset.description, ")");
  return std::move(dataset);
}

absl::StatusOr<DataFlow> HoldOut(const DataFlow& samples, double share, DataSplit split) {
  BELFRY_RETURN_IF_ERROR(samples.status());
  BELFRY_RETURN_IF_ERROR(internal::CheckShare(share));
  if (samples.size() == DataFlow::kEndless)
    return Invalid("cannot hold out a share of endless data");
  internal::DataContext context;
  if (!internal::FolderAt(samples.SampleName(0), 0).empty()) {
    std::vector<std::string> folders(samples.size());
    for (int64_t i = 0; i < samples.size(); ++i)
      folders[i] = internal::FolderAt(samples.SampleName(i), 0);
    const std::vector<std::string_view> parts(folders.begin(), folders.end());
    BELFRY_ASSIGN_OR_RETURN(auto positions, PositionsInPart(parts, split, context));
    if (positions) return samples.Select(*std::move(positions));
  }
  return HoldOutShare(samples, share, split, context);
}

}  // namespace belfry
