#include "belfry/data/array_files.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/data/list_file.h"
#include "belfry/formats/cifar.h"
#include "belfry/formats/idx.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npz.h"
#include "belfry/formats/pixels.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

using Names = std::vector<std::string>;

bool WantsLabels(const DatasetOptions& options) { return options.labels != LabelUse::kIgnore; }

// The labels of "train-images-idx3-ubyte" are in "train-labels-idx1-ubyte", gzipped or not.
absl::StatusOr<ImageArrays> ReadIdxPair(const fs::path& path, const DatasetOptions& options) {
  ImageArrays arrays{.kind = "IDX"};
  BELFRY_ASSIGN_OR_RETURN(arrays.images, ReadIdx(path));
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
  return ImageArrays{.images = records[0], .labels = records[1], .kind = "CIFAR"};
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

absl::StatusOr<ImageArrays> ReadNpzArrays(const fs::path& path, const DatasetOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(const Names names, ListNpz(path));
  if (names.empty())
    return Invalid(path.string(),
                   " holds no NumPy arrays; if it is a zip file of pictures, unpack it, and if it "
                   "is a spreadsheet, save it as CSV");
  const auto images_of = [&](std::string_view part) {
    return FindArray(names, {"x", "images", "image", "imgs", "data", "arr_0"}, part);
  };
  std::string_view test_part;
  for (const std::string_view part : {"test", "valid", "val"}) {
    if (images_of(part)) test_part = part;
  }
  std::string_view part = images_of("train") ? "train" : "";
  ImageArrays arrays{.kind = "npz", .is_split = images_of(part) && !test_part.empty()};
  if (arrays.is_split && options.split == DataSplit::kTest) part = test_part;
  if (!images_of(part) && names.size() > 1) {
    return Invalid(path.string(), " has the arrays ", absl::StrJoin(names, ", "),
                   "; name them images and labels, or x_train, y_train, x_test and y_test");
  }
  BELFRY_ASSIGN_OR_RETURN(arrays.images, ReadNpzArray(path, images_of(part).value_or(names[0])));
  const auto labels = FindArray(names, {"y", "labels", "label", "targets", "arr_1"}, part);
  if (labels && WantsLabels(options)) {
    BELFRY_ASSIGN_OR_RETURN(arrays.labels, ReadNpzArray(path, *labels));
  }
  return arrays;
}

// NaN if there is one.
std::pair<double, double> ValueRange(const Tensor& array) {
  return VisitDType(array.dtype(), [&]<typename T>(T) -> std::pair<double, double> {
    const std::span<const T> values = array.values<T>();
    if (std::ranges::any_of(values, [](T x) { return std::isnan(x); })) return {NAN, NAN};
    const auto [low, high] = std::ranges::minmax(values);
    return {low, high};
  });
}

Tensor ChannelsLast(const Tensor& planar) {
  const Shape& shape = planar.shape();
  const int64_t channels = shape[1];
  const int64_t plane = shape[2] * shape[3];
  Tensor result(kU8, {shape[0], shape[2], shape[3], channels});
  const uint8_t* in = planar.values<uint8_t>().data();
  uint8_t* out = result.values<uint8_t>().data();
  for (int64_t image = 0; image < shape[0]; ++image, in += channels * plane) {
    for (int64_t pixel = 0; pixel < plane; ++pixel) {
      for (int64_t channel = 0; channel < channels; ++channel) *out++ = in[channel * plane + pixel];
    }
  }
  return result;
}

absl::Status NormalizeImages(Tensor& images, std::string& kind) {
  Shape shape = images.shape();
  if (shape.rank() == 3) shape.Append(1);
  if (shape.rank() != 4 || (shape[3] > 4 && shape[1] > 4) || images.num_elements() == 0) {
    return Invalid(
        "pictures have the shape [count, height, width] or [count, height, width, "
        "channels], with up to 4 channels, but these are ",
        images.type());
  }
  images = images.Reshaped(shape);
  if (images.dtype() != kU8) {
    const auto [low, high] = ValueRange(images);
    constexpr double kSlack = 1e-3;  // For the rounding of whatever scaled them.
    const bool is_unit = IsFloat(images.dtype()) && low >= -1 - kSlack && high <= 1 + kSlack;
    if (!is_unit && !(low >= 0 && high <= 255 + kSlack)) {
      return Invalid("pixels lie in [0, 255], [0, 1] or [-1, 1], but these go from ", low, " to ",
                     high);
    }
    const double black = is_unit && low < -kSlack ? -1 : 0;
    const double white = is_unit ? 1 : 255;
    absl::StrAppend(&kind, ", black is ", black, " and white ", white);
    images = ToPixels(images, black, white);
  }
  if (shape[3] > 4) images = ChannelsLast(images);
  return absl::OkStatus();
}

absl::Status NormalizeLabels(Tensor& labels, int64_t count) {
  if (labels.shape() != Shape{count} && labels.shape() != Shape{count, 1}) {
    return Invalid(count, " pictures need one label each, but the labels are ", labels.type());
  }
  for (int64_t i = 0; i < count; ++i) {
    const double label = labels.At(i);
    if (!(label >= 0 && label <= kMaxLabel && label == std::floor(label))) {
      return Invalid("label ", i, " is ", label, ", not a whole number from 0 to ", kMaxLabel);
    }
  }
  labels = labels.Cast(kI32).Reshaped({count});
  return absl::OkStatus();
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
                                                         const DatasetOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(const std::string magic, ReadMagic(path));
  if (magic.starts_with("\x93NUMPY")) {
    BELFRY_ASSIGN_OR_RETURN(const Tensor images, ReadNpy(path));
    return ImageArrays{.images = images, .kind = "npy"};
  }
  if (magic.starts_with("PK\3\4") || magic.starts_with("PK\5\6"))
    return ReadNpzArrays(path, options);
  if (path.extension() == ".bin" || !CifarParts({path.filename().string()}).empty()) {
    return ReadCifarFiles({path});
  }
  if (path.extension() == ".tar" || path.extension() == ".tgz" ||
      path.stem().extension() == ".tar") {
    return Invalid(path.string(), " is an archive; unpack it first");
  }
  const bool is_plain_idx = magic.starts_with("\0\0"sv) && !magic.starts_with("\0\0\xfe"sv);
  if (is_plain_idx || magic.starts_with("\x1f\x8b")) return ReadIdxPair(path, options);
  return std::nullopt;
}

absl::Status Normalize(ImageArrays& arrays) {
  BELFRY_RETURN_IF_ERROR(NormalizeImages(arrays.images, arrays.kind));
  return arrays.labels ? NormalizeLabels(*arrays.labels, arrays.images.shape()[0])
                       : absl::OkStatus();
}

}  // namespace belfry::internal
