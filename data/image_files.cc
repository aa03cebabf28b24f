#include "belfry/data/image_files.h"

#include <algorithm>
#include <cmath>

#include "absl/crc/crc32c.h"
#include "absl/strings/strip.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/data/permutation.h"
#include "belfry/data/splits.h"
#include "belfry/data/stage.h"
#include "belfry/formats/image_codecs.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

fs::path Absolute(const fs::path& folder) {
  std::error_code ignored;
  return (fs::current_path(ignored) / folder / "").lexically_normal();
}

class ImageFileSource final : public DataSource {
 public:
  ImageFileSource(ImageFiles files, const fs::path& base, const PictureFormat& format)
      : files_(std::move(files)),
        base_(Absolute(base)),
        absolute_root_(Absolute(files_.root)),
        format_(format) {}

  int64_t size() const override { return std::ssize(files_.paths); }

  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    const fs::path path = files_.root / files_.paths[index];
    absl::StatusOr<Picture> picture = ReadPicture(path, format_);
    if (!picture.ok()) return SkipIfBroken(path, picture.status());
    Datapoint sample = {std::move(picture->pixels)};
    if (!files_.labels.values.empty())
      sample.push_back(Tensor::Scalar(files_.labels.values[index], kI32));
    return sample;
  }

  std::string SampleName(int64_t index) const override {
    const std::string path = (absolute_root_ / files_.paths[index]).lexically_normal();
    return WithoutImageExtension(std::string(absl::StripPrefix(path, base_)));
  }
  std::string SampleChecksum(int64_t index) const override {
    return ChecksumOfPicture(files_.root / files_.paths[index]);
  }

 private:
  ImageFiles files_;
  std::string base_;
  fs::path absolute_root_;
  PictureFormat format_;
};

struct Probe {
  bool has_deep = false;
  bool has_palette = false;
  double brightest = 0;  // Of 255.
};

// Goes on past the usual number of files while all are black, as many masks are.
Probe LookAtSome(const ImageFiles& files) {
  constexpr int64_t kUsualFiles = 16;
  constexpr int64_t kMostFiles = 256;
  constexpr int64_t kEnoughValues = 1 << 25;
  const int64_t size = std::ssize(files.paths);
  Probe probe;
  int64_t values = 0;
  for (int64_t i = 0; i < std::min(size, kMostFiles); ++i) {
    if (probe.brightest > 0 && (i >= kUsualFiles || values >= kEnoughValues)) break;
    const absl::StatusOr<StoredImage> image = ReadStoredImage(
        files.root / files.paths[Permute(0, size, i)], {.min_height = 1, .min_width = 1});
    if (!image.ok()) continue;
    values += image->pixels.num_elements();
    probe.has_deep |= image->pixels.dtype() != kU8;
    probe.has_palette |= image->indices.num_elements() > 0;
    probe.brightest = std::max(probe.brightest, BrightestColor(image->pixels));
  }
  return probe;
}

}  // namespace

absl::StatusOr<ImageFiles> FindImageFiles(const fs::path& root, FolderEntries top) {
  ImageFiles files{.root = root};
  BELFRY_ASSIGN_OR_RETURN(files.paths, ListImages(root, std::move(top)));
  if (files.paths.empty()) {
    return Invalid(
        root.string(),
        " holds no pictures, IDX files or CIFAR files; to read an npy, npz or list file, "
        "give its own path");
  }
  return files;
}

void LabelByFolders(ImageFiles& files) {
  // A listing has files before folders, and each folder's files together.
  if (FolderAt(files.paths.front(), 0).empty()) return;
  auto& [values, names] = files.labels;
  for (const std::string& path : files.paths) {
    const std::string_view folder = FolderAt(path, 0);
    if (names.empty() || names.back() != folder) names.emplace_back(folder);
    values.push_back(std::ssize(names) - 1);
  }
}

void KeepFiles(std::span<const int64_t> positions, ImageFiles& files) {
  ImageFiles kept{.root = files.root};
  std::vector<int32_t> new_value(files.labels.names.size(), -1);
  for (const int64_t position : positions) {
    kept.paths.push_back(std::move(files.paths[position]));
    if (files.labels.values.empty()) continue;
    int32_t value = files.labels.values[position];
    if (!new_value.empty()) {
      if (new_value[value] < 0) {
        new_value[value] = std::ssize(kept.labels.names);
        kept.labels.names.push_back(files.labels.names[value]);
      }
      value = new_value[value];
    }
    kept.labels.values.push_back(value);
  }
  files = std::move(kept);
}

PixelRange ProbePixelRange(const ImageFiles& files, const ImageFormat& format,
                           const DataContext& context) {
  if (context.began_without_record()) return kByteRange;
  const Probe probe = LookAtSome(files);
  const std::string name = files.root.empty() ? "." : files.root.string();
  const bool are_pictures = format.content == ImageContent::kPicture;
  if (probe.has_palette && are_pictures && format.channels == 1) {
    Log(absl::StrCat("The palette pictures of ", name,
                     " are read as greys, not as a mask's indices."));
  }
  if (!probe.has_deep) return probe.brightest == 1 && are_pictures ? kUnitRange : kByteRange;
  if (!format.keep_depth) {
    Log(absl::StrCat("Warning: the 16-bit pictures of ", name,
                     " are rounded to 8 bits; set ImageFormat::keep_depth."));
  }
  WarnIfDark(name, std::round(probe.brightest * 257), kWordRange);
  return kWordRange;
}

DataFlow ImageFileFlow(ImageFiles files, const fs::path& base, const PictureFormat& format) {
  return DataFlow(std::make_shared<ImageFileSource>(std::move(files), base, format));
}

absl::Status SkipIfBroken(const fs::path& path, const absl::Status& error) {
  if (absl::IsResourceExhausted(error) || absl::IsUnavailable(error) || absl::IsUnknown(error) ||
      absl::IsDeadlineExceeded(error) || absl::IsAborted(error)) {
    return error;
  }
  return SkipSample(path.string(), absl::StripPrefix(error.message(), path.string() + ": "));
}

std::string ChecksumOfPicture(const fs::path& path) {
  const absl::StatusOr<std::string> bytes = ReadFile(path, kMaxImageBytes);
  if (!bytes.ok()) return "";
  return absl::StrCat(bytes->size(), ":",
                      absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(*bytes))));
}

std::string WithoutImageExtension(std::string path) {
  if (HasImageExtension(path)) path.resize(path.rfind('.'));
  return path;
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

}  // namespace belfry::internal
