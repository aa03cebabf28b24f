#include "belfry/data/dataset.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "belfry/base/status.h"
#include "belfry/data/array_files.h"
#include "belfry/data/image_files.h"
#include "belfry/data/list_file.h"
#include "belfry/data/permutation.h"
#include "belfry/formats/image.h"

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

int CountClasses(std::span<const int32_t> labels) {
  return labels.empty() ? 0 : std::ranges::max(labels) + 1;
}

absl::StatusOr<Found> FromArrays(const fs::path& path, ImageArrays arrays,
                                 const DatasetOptions& options) {
  if (options.labels == LabelUse::kIgnore) arrays.labels.reset();
  BELFRY_RETURN_IF_ERROR(WithContext(Normalize(arrays), path.string()));
  Datapoint components = {arrays.images};
  if (arrays.labels) components.push_back(*arrays.labels);
  const DataFlow samples =
      DataFlow::FromArrays(components)
          .Map([format = options.format](Datapoint sample) -> absl::StatusOr<Datapoint> {
            BELFRY_ASSIGN_OR_RETURN(sample[0], ToFormat(sample[0], format));
            return sample;
          });
  const int classes = arrays.labels ? CountClasses(arrays.labels->values<int32_t>()) : 0;
  return Found{{samples, classes, {}, arrays.kind}, arrays.is_split};
}

Found FromFiles(ImageFiles files, const DatasetOptions& options, std::string kind, bool is_split) {
  if (options.labels == LabelUse::kIgnore) {
    files.labels.clear();
    files.class_names.clear();
  }
  std::vector<std::string> names = std::move(files.class_names);
  const int classes = std::max<int>(CountClasses(files.labels), std::ssize(names));
  return {
      {ImageFileFlow(std::move(files), options.format), classes, std::move(names), std::move(kind)},
      is_split};
}

absl::StatusOr<ImageFiles> FindImageFilesIn(const fs::path& folder) {
  BELFRY_ASSIGN_OR_RETURN(FolderEntries top, ReadFolder(folder));
  return FindImageFiles(folder, std::move(top));
}

// Empty if there is none.
std::string FirstFolderOf(const FolderEntries& entries,
                          std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (const std::string& folder : entries.folders) {
      if (absl::EqualsIgnoreCase(folder, name)) return folder;
    }
  }
  return "";
}

absl::StatusOr<Found> OpenFolder(fs::path folder, const DatasetOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(FolderEntries top, ReadFolder(folder));
  // Unpacking an archive often leaves a folder around the data's own.
  for (int depth = 0; depth < kMaxWrappingFolders && top.files.empty() && top.folders.size() == 1;
       ++depth) {
    folder /= top.folders[0];
    BELFRY_ASSIGN_OR_RETURN(top, ReadFolder(folder));
  }
  BELFRY_ASSIGN_OR_RETURN(auto arrays, ReadArrayFolder(folder, top.files, options));
  if (arrays) return FromArrays(folder, *std::move(arrays), options);

  // On its own, "train" may be a class of vehicles. A folder "test" often has no labels.
  const std::string train = FirstFolderOf(top, {"train", "training"});
  const std::string test = FirstFolderOf(top, {"val", "valid", "validation", "test", "testing"});
  const bool is_split = !train.empty() && !test.empty();
  BELFRY_ASSIGN_OR_RETURN(ImageFiles files, is_split ? FindImageFilesIn(folder / train)
                                                     : FindImageFiles(folder, std::move(top)));
  if (is_split && options.split == DataSplit::kTest) {
    std::vector<std::string> class_names = std::move(files.class_names);
    if (options.labels == LabelUse::kIgnore) class_names.clear();
    BELFRY_ASSIGN_OR_RETURN(files, FindImageFilesIn(folder / test));
    BELFRY_RETURN_IF_ERROR(LabelByFolders(std::move(class_names), files));
  }
  const std::string kind = absl::StrCat("files in ", files.root.string());
  return FromFiles(std::move(files), options, kind, is_split);
}

absl::StatusOr<Found> OpenFile(const fs::path& path, const DatasetOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(auto arrays, ReadArrayFile(path, options));
  if (arrays) return FromArrays(path, *std::move(arrays), options);
  if (StartsLikeImage(ReadMagic(path).value_or(""))) {
    return Invalid(path.string(), " is a single picture; give the folder that holds the pictures");
  }
  BELFRY_ASSIGN_OR_RETURN(ImageFiles files,
                          ReadListFile(path, options.labels != LabelUse::kIgnore));
  return FromFiles(std::move(files), options, "list file", /*is_split=*/false);
}

absl::Status CheckShare(double share) {
  if (share >= 0 && share <= 1) return absl::OkStatus();
  return Invalid("the share to hold out is from 0 to 1, not ", share);
}

}  // namespace
}  // namespace internal

absl::StatusOr<Dataset> OpenDataset(const std::filesystem::path& path,
                                    const DatasetOptions& options) {
  BELFRY_RETURN_IF_ERROR(internal::CheckFormat(options.format));
  BELFRY_RETURN_IF_ERROR(internal::CheckShare(options.holdout));
  if (options.test_part && options.split == DataSplit::kTest) return options.test_part(options);
  std::error_code ignored;
  BELFRY_ASSIGN_OR_RETURN(internal::Found found, std::filesystem::is_directory(path, ignored)
                                                     ? internal::OpenFolder(path, options)
                                                     : internal::OpenFile(path, options));
  Dataset& dataset = found.dataset;
  if (!found.is_split && options.holdout > 0) {
    BELFRY_ASSIGN_OR_RETURN(dataset.samples,
                            HoldOut(dataset.samples, options.holdout, options.split));
  } else if (!found.is_split && options.split == DataSplit::kTest) {
    return absl::FailedPreconditionError(absl::StrCat(
        path.string(),
        " has no test part; hold out a share of it, or give it the folders train and test"));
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
  const int64_t size = samples.size();
  if (size == DataFlow::kEndless) return Invalid("cannot hold out a share of endless data");
  if (share == 1) return split == DataSplit::kTest ? samples : samples.Take(0);
  if (share == 0 || size < 2) {
    if (split == DataSplit::kTrain) return samples;
    return absl::FailedPreconditionError(share == 0 ? "the data has no test part"
                                                    : "a test part takes two samples or more");
  }
  const int64_t held = std::clamp<int64_t>(std::llround(share * size), 1, size - 1);
  const uint64_t key = DeriveKey(0, "holdout");
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < size; ++i) {
    const bool is_held = internal::Permute(key, size, i) < held;
    if (is_held == (split == DataSplit::kTest)) positions.push_back(i);
  }
  return samples.Select(std::move(positions));
}

}  // namespace belfry
