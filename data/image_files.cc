#include "belfry/data/image_files.h"

#include <algorithm>
#include <map>

#include "absl/strings/strip.h"
#include "belfry/base/text.h"
#include "belfry/data/stage.h"
#include "belfry/formats/image.h"

namespace belfry {
namespace internal {
namespace {

namespace fs = std::filesystem;

// A fault of the file is a skip. A fault of the machine, such as a failing disk or no memory, is an
// error: skipping would make the stream depend on luck.
absl::StatusOr<Tensor> LoadImage(const fs::path& path, const ImageFormat& format) {
  // A JPEG shrunk to just the wanted size would be blurred by the resizing that follows.
  const absl::StatusOr<Tensor> image = ReadImage(path, {.channels = format.channels,
                                                        .min_height = format.height * 4 / 3,
                                                        .min_width = format.width * 4 / 3});
  if (image.ok()) return ToFormat(*image, format);
  const absl::Status& error = image.status();
  if (absl::IsResourceExhausted(error) || absl::IsUnavailable(error) || absl::IsUnknown(error) ||
      absl::IsDeadlineExceeded(error) || absl::IsAborted(error)) {
    return error;
  }
  return SkipSample(path.string(), absl::StripPrefix(error.message(), path.string() + ": "));
}

std::string_view TopFolder(std::string_view path) {
  const size_t slash = path.find('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

class ImageFileSource final : public DataSource {
 public:
  ImageFileSource(ImageFiles files, const ImageFormat& format)
      : files_(std::move(files)), format_(format) {}

  int64_t size() const override { return std::ssize(files_.paths); }

  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    Datapoint sample(1);
    BELFRY_ASSIGN_OR_RETURN(sample[0], LoadImage(files_.root / files_.paths[index], format_));
    if (!files_.labels.empty()) sample.push_back(Tensor::Scalar(files_.labels[index], kI32));
    return sample;
  }

 private:
  ImageFiles files_;
  ImageFormat format_;
};

class ImagePairSource final : public DataSource {
 public:
  struct Side {
    fs::path root;
    ImageFormat format;
  };
  // One of the paths is empty where a picture has no partner.
  using Pair = std::array<std::string, 2>;

  ImagePairSource(std::array<Side, 2> sides, std::vector<Pair> pairs)
      : sides_(std::move(sides)), pairs_(std::move(pairs)) {}

  int64_t size() const override { return std::ssize(pairs_); }

  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    const Pair& pair = pairs_[index];
    Datapoint sample(2);
    for (const int side : {0, 1}) {
      const fs::path path = sides_[side].root / pair[side];
      if (pair[side].empty()) {
        return SkipSample((sides_[1 - side].root / pair[1 - side]).string(),
                          absl::StrCat("it has no partner in ", sides_[side].root.string()));
      }
      BELFRY_ASSIGN_OR_RETURN(sample[side], LoadImage(path, sides_[side].format));
    }
    return sample;
  }

 private:
  std::array<Side, 2> sides_;
  std::vector<Pair> pairs_;
};

}  // namespace

absl::StatusOr<ImageFiles> FindImageFiles(const fs::path& root, FolderEntries top) {
  ImageFiles files{.root = root};
  BELFRY_ASSIGN_OR_RETURN(files.paths, ListImages(root, std::move(top)));
  if (files.paths.empty()) {
    return Invalid(root.string(),
                   " holds no JPEG or PNG pictures, IDX files or CIFAR files; to read an npy, npz "
                   "or list file, give its own path");
  }
  std::vector<std::string> folders;
  for (const std::string& path : files.paths) {
    if (folders.empty() || folders.back() != TopFolder(path)) folders.emplace_back(TopFolder(path));
  }
  if (folders.size() >= 2) BELFRY_RETURN_IF_ERROR(LabelByFolders(std::move(folders), files));
  return files;
}

absl::Status LabelByFolders(std::vector<std::string> class_names, ImageFiles& files) {
  files.labels.clear();
  files.class_names.clear();
  // Files come before folders in a listing.
  if (class_names.empty() || TopFolder(files.paths.front()).empty()) return absl::OkStatus();
  for (const std::string& path : files.paths) {
    const auto name = std::ranges::lower_bound(class_names, TopFolder(path));
    if (name == class_names.end() || *name != TopFolder(path)) {
      return Invalid(files.root.string(), " has the class ", Quoted(TopFolder(path)),
                     ", which the training pictures lack");
    }
    files.labels.push_back(name - class_names.begin());
  }
  files.class_names = std::move(class_names);
  return absl::OkStatus();
}

DataFlow ImageFileFlow(ImageFiles files, const ImageFormat& format) {
  return DataFlow(std::make_shared<ImageFileSource>(std::move(files), format));
}

absl::Status CheckFormat(const ImageFormat& format) {
  BELFRY_RETURN_IF_ERROR(CheckChannels(format.channels));
  if (format.height == 0 && format.width == 0) return absl::OkStatus();
  return CheckPixelCount(format.height, format.width);
}

absl::StatusOr<Tensor> ToFormat(const Tensor& image, const ImageFormat& format) {
  BELFRY_ASSIGN_OR_RETURN(Tensor converted, ConvertChannels(image, format.channels));
  if (format.height == 0) return converted;
  return ResizeImage(converted, format.height, format.width, format.filter, format.fit);
}

absl::Status CheckAnyUsable(const DataFlow& flow) {
  BELFRY_RETURN_IF_ERROR(flow.status());
  if (flow.size() == 0) return Invalid("there are no samples");
  FlowEntry entry;
  for (int64_t position = 0; position < flow.size() && !entry.value; ++position) {
    BELFRY_ASSIGN_OR_RETURN(entry, flow.Get(position));
  }
  return entry.value ? absl::OkStatus() : NothingUsableError(entry.skipped);
}

}  // namespace internal

absl::StatusOr<DataFlow> OpenImagePairs(const std::filesystem::path& first_folder,
                                        const std::filesystem::path& second_folder,
                                        const ImageFormat& first_format,
                                        const ImageFormat& second_format) {
  using Source = internal::ImagePairSource;
  const std::array<Source::Side, 2> sides = {
      {{first_folder, first_format}, {second_folder, second_format}}};
  std::map<std::string, Source::Pair> by_stem;
  for (const int side : {0, 1}) {
    const auto& [root, format] = sides[side];
    BELFRY_RETURN_IF_ERROR(internal::CheckFormat(format));
    BELFRY_ASSIGN_OR_RETURN(internal::FolderEntries top, internal::ReadFolder(root));
    BELFRY_ASSIGN_OR_RETURN(auto paths, internal::ListImages(root, std::move(top)));
    for (std::string& path : paths) {
      const size_t end = internal::HasImageExtension(path) ? path.rfind('.') : path.size();
      std::string& slot = by_stem[path.substr(0, end)][side];
      if (!slot.empty()) {
        return Invalid(root.string(), " has both ", slot, " and ", path,
                       ", so it is unclear which belongs to the pair");
      }
      slot = std::move(path);
    }
  }
  std::vector<Source::Pair> pairs;
  for (auto& [stem, pair] : by_stem) pairs.push_back(std::move(pair));
  DataFlow flow(std::make_shared<Source>(sides, std::move(pairs)));
  BELFRY_RETURN_IF_ERROR(WithContext(internal::CheckAnyUsable(flow), first_folder.string(), " and ",
                                     second_folder.string()));
  return flow;
}

}  // namespace belfry
