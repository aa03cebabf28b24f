#include "belfry/data/array_files.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/data/folder_listing.h"
#include "belfry/data/splits.h"
#include "belfry/formats/cifar.h"
#include "belfry/formats/idx.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npy_internal.h"
#include "belfry/formats/npz.h"
#include "belfry/formats/npz_internal.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

using Names = std::vector<std::string>;

bool WantsLabels(const DatasetOptions& options) { return options.labels != LabelUse::kIgnore; }

// The labels of "train-images-idx3-ubyte" are in "train-labels-idx1-ubyte", gzipped or not.
absl::StatusOr<ImageArrays> ReadIdxPair(const fs::path& path, const DatasetOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(const Tensor images, ReadIdx(path));
  ImageArrays arrays{.images = ArrayReader(images), .kind = "IDX"};
  const std::string name = path.filename().string();
  if (!WantsLabels(options) || !absl::StrContains(name, "images")) return arrays;
  const std::string labels = absl::StrReplaceAll(
      absl::StripSuffix(name, ".gz"), {{"images", "labels"}, {"idx3", "idx1"}, {"idx4", "idx1"}});
  for (const std::string& candidate : {labels, labels + ".gz"}) {
    std::error_code ignored;
    if (!fs::is_regular_file(path.parent_path() / candidate, ignored)) continue;
    BELFRY_ASSIGN_OR_RETURN(arrays.labels, ReadIdx(path.parent_path() / candidate));
    break;
  }
  return arrays;
}

absl::StatusOr<ImageArrays> ReadCifarFiles(const std::vector<fs::path>& paths) {
  BELFRY_ASSIGN_OR_RETURN(const Datapoint records, ReadCifar(paths));
  return ImageArrays{.images = ArrayReader(records[0]), .labels = records[1], .kind = "CIFAR"};
}

struct Parts {
  Names train;
  Names test;

  bool empty() const { return train.empty() && test.empty(); }
  bool is_split() const { return !train.empty() && !test.empty(); }
  const Names& Choose(DataSplit split) const {
    return (is_split() ? split == DataSplit::kTest : train.empty()) ? test : train;
  }
};

Parts IdxParts(const Names& files) {
  Parts parts;
  for (const std::string& name : files) {
    const std::string_view plain = absl::StripSuffix(name, ".gz");
    if (!plain.ends_with("-ubyte") || !absl::StrContains(plain, "images")) continue;
    if (plain != name && std::ranges::binary_search(files, plain)) continue;
    const bool is_test = absl::StrContains(name, "t10k") || absl::StrContains(name, "test");
    (is_test ? parts.test : parts.train).push_back(name);
  }
  return parts;
}

// The pickled edition's names too, so that reading them explains what is wrong.
Parts CifarParts(const Names& files) {
  const bool has_pickled_meta = std::ranges::binary_search(files, "meta");
  Parts parts;
  for (const std::string& name : files) {
    const std::string_view stem = absl::StripSuffix(name, ".bin");
    if (stem.starts_with("data_batch_") && stem.size() == "data_batch_1"sv.size()) {
      parts.train.push_back(name);
    } else if (stem == "test_batch") {
      parts.test.push_back(name);
    } else if ((stem == "train" || stem == "test") && (stem != name || has_pickled_meta)) {
      (stem == "test" ? parts.test : parts.train).push_back(name);
    }
  }
  return parts;
}

// The first of `names` that is one of `words`, with `part` joined on before or after it.
std::optional<std::string> FindArray(const Names& names,
                                     std::initializer_list<std::string_view> words,
                                     std::string_view part) {
  for (const std::string_view word : words) {
    for (const std::string& name : names) {
      const std::string lower = absl::AsciiStrToLower(name);
      if (part.empty()
              ? lower == word
              : lower == absl::StrCat(word, "_", part) || lower == absl::StrCat(part, "_", word)) {
        return name;
      }
    }
  }
  return std::nullopt;
}

absl::StatusOr<ImageArrays> ReadNpzArrays(const fs::path& path, const DatasetOptions& options,
                                          const DataContext& context) {
  BELFRY_ASSIGN_OR_RETURN(const Names names, ListNpz(path));
  if (names.empty())
    return Invalid(path.string(),
                   " holds no NumPy arrays; if it is a zip file of pictures, unpack it, and if it "
                   "is a spreadsheet, save it as CSV");
  const auto images_of = [&](std::string_view part) {
    return FindArray(names, {"x", "images", "image", "imgs", "data", "arr_0"}, part);
  };
  std::string_view test_part;
  for (const std::string_view part : kTestWords) {
    const bool was_always_known = part == "val" || part == "valid" || part == "test";
    if (context.began_without_record() && !was_always_known) continue;
    if (test_part.empty() && images_of(part)) test_part = part;
  }
  std::string_view part = images_of("train") ? "train" : "";
  ImageArrays arrays{.kind = "npz", .is_split = images_of(part) && !test_part.empty()};
  if (arrays.is_split && options.split == DataSplit::kTest) part = test_part;
  if (!images_of(part) && names.size() > 1) {
    return Invalid(path.string(), " has the arrays ", absl::StrJoin(names, ", "),
                   "; name them images and labels, or x_train, y_train, x_test and y_test");
  }
  BELFRY_ASSIGN_OR_RETURN(arrays.images, OpenNpzArray(path, images_of(part).value_or(names[0]),
                                                      ArrayReader::kMinBytesLeftInFile));
  const auto labels = FindArray(names, {"y", "labels", "label", "targets", "arr_1"}, part);
  if (labels && WantsLabels(options)) {
    BELFRY_ASSIGN_OR_RETURN(arrays.labels, ReadNpzArray(path, *labels));
  }
  return arrays;
}

}  // namespace

absl::StatusOr<std::optional<ImageArrays>> ReadArrayFolder(const fs::path& folder,
                                                           const Names& files,
                                                           const DatasetOptions& options) {
  ImageArrays arrays;
  if (const Parts idx = IdxParts(files); !idx.empty()) {
    const Names& names = idx.Choose(options.split);
    if (names.size() > 1) {
      return Invalid(folder.string(), " holds several sets of IDX files; give the path of one of ",
                     absl::StrJoin(names, ", "));
    }
    BELFRY_ASSIGN_OR_RETURN(arrays, ReadIdxPair(folder / names[0], options));
    arrays.is_split = idx.is_split();
    return arrays;
  }
  const Parts cifar = CifarParts(files);
  if (cifar.empty()) return std::nullopt;
  std::vector<fs::path> paths;
  for (const std::string& name : cifar.Choose(options.split)) paths.push_back(folder / name);
  BELFRY_ASSIGN_OR_RETURN(arrays, ReadCifarFiles(paths));
  arrays.is_split = cifar.is_split();
  return arrays;
}

absl::StatusOr<std::optional<ImageArrays>> ReadArrayFile(const fs::path& path,
                                                         const DatasetOptions& options,
                                                         const DataContext& context) {
  BELFRY_ASSIGN_OR_RETURN(const std::string magic, ReadMagic(path));
  if (magic.starts_with("\x93NUMPY")) {
    BELFRY_ASSIGN_OR_RETURN(const ArrayReader images,
                            OpenNpy(path, ArrayReader::kMinBytesLeftInFile));
    return ImageArrays{.images = images, .kind = "npy"};
  }
  if (magic.starts_with("PK\3\4") || magic.starts_with("PK\5\6"))
    return ReadNpzArrays(path, options, context);
  if (path.extension() == ".bin" || !CifarParts({path.filename().string()}).empty()) {
    return ReadCifarFiles({path});
  }
  if (path.extension() == ".tar" || path.extension() == ".tgz" ||
      path.stem().extension() == ".tar") {
    return Invalid(path.string(), " is an archive; unpack it first");
  }
  // Text in UTF-32 may start with two zeros as well.
  const bool is_plain_idx = magic.starts_with("\0\0"sv) && !magic.starts_with("\0\0\xfe"sv) &&
                            !magic.starts_with("\0\0\0"sv);
  if (is_plain_idx || magic.starts_with("\x1f\x8b")) return ReadIdxPair(path, options);
  return std::nullopt;
}

}  // namespace belfry::internal
