// OpenImagePairs().
#include <array>
#include <cstdlib>
#include <map>

#include "belfry/base/status.h"
#include "belfry/data/image_files.h"
#include "belfry/data/unicode.h"

namespace belfry {
namespace internal {
namespace {

namespace fs = std::filesystem;

struct Side {
  fs::path root;
  PictureFormat format;
};

// One of the paths is empty where a picture has no partner.
using Pair = std::array<std::string, 2>;

// Whether the proportions agree, but for a pixel that scaling one down has rounded off.
bool AreInProportion(const Picture& a, const Picture& b) {
  return std::abs(a.stored_height * b.stored_width - b.stored_height * a.stored_width) <
         std::max(a.stored_height + a.stored_width, b.stored_height + b.stored_width);
}

class ImagePairSource final : public DataSource {
 public:
  ImagePairSource(std::array<Side, 2> sides, std::vector<Pair> pairs)
      : sides_(std::move(sides)), pairs_(std::move(pairs)) {}

  int64_t size() const override { return std::ssize(pairs_); }

  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    const Pair& pair = pairs_[index];
    std::array<Picture, 2> pictures;
    for (const int side : {0, 1}) {
      const fs::path path = sides_[side].root / pair[side];
      if (pair[side].empty()) {
        return SkipSample((sides_[1 - side].root / pair[1 - side]).string(),
                          absl::StrCat("it has no partner in ", sides_[side].root.string()));
      }
      absl::StatusOr<Picture> picture = ReadPicture(path, sides_[side].format);
      if (!picture.ok()) return SkipIfBroken(path, picture.status());
      pictures[side] = *std::move(picture);
    }
    const auto& [first, second] = pictures;
    if (MustBeInProportion() && !AreInProportion(first, second)) {
      return SkipSample(
          (sides_[0].root / pair[0]).string(),
          absl::StrCat("it is ", first.stored_width, "x", first.stored_height, " and its partner ",
                       second.stored_width, "x", second.stored_height,
                       ", so their pixels do not line up; if both show the same, choose the fit "
                       "\"stretch\""));
    }
    return Datapoint{first.pixels, second.pixels};
  }

  std::string SampleName(int64_t index) const override {
    return WithoutImageExtension(pairs_[index][pairs_[index][0].empty() ? 1 : 0]);
  }
  std::string SampleChecksum(int64_t index) const override {
    return ChecksumOfPicture(sides_[0].root / pairs_[index][0]);
  }

 private:
  // Unless the caller has asked for other proportions, or for the whole of each.
  bool MustBeInProportion() const {
    const ImageFormat& a = sides_[0].format.image;
    const ImageFormat& b = sides_[1].format.image;
    return a.fit == ResizeFit::kCrop && b.fit == ResizeFit::kCrop &&
           a.height * b.width == b.height * a.width;
  }

  std::array<Side, 2> sides_;
  std::vector<Pair> pairs_;
};

}  // namespace
}  // namespace internal

absl::StatusOr<DataFlow> OpenImagePairs(const std::filesystem::path& first_folder,
                                        const std::filesystem::path& second_folder,
                                        const ImageFormat& first_format,
                                        const ImageFormat& second_format) {
  std::array<internal::Side, 2> sides = {
      {{first_folder, {first_format}}, {second_folder, {second_format}}}};
  std::map<std::string, internal::Pair> by_stem;
  for (const int side : {0, 1}) {
    auto& [root, format] = sides[side];
    BELFRY_RETURN_IF_ERROR(internal::CheckFormat(format.image));
    if (format.image.content == ImageContent::kAuto && (side == 0 || format.image.channels != 1)) {
      format.image.content = ImageContent::kPicture;
    }
    BELFRY_ASSIGN_OR_RETURN(internal::FolderEntries top, internal::ReadFolder(root));
    internal::ImageFiles files{.root = root};
    BELFRY_ASSIGN_OR_RETURN(files.paths, internal::ListImages(root, std::move(top)));
    internal::DataContext context;
    std::optional<internal::PixelRange>& range = context.decided().pixel_range;
    if (!range) range = ProbePixelRange(files, format.image, context);
    format.range = *range;
    for (std::string& path : files.paths) {
      BELFRY_ASSIGN_OR_RETURN(const std::string stem,
                              internal::NormalName(internal::WithoutImageExtension(path)));
      std::string& slot = by_stem[stem][side];
      if (!slot.empty()) {
        return Invalid(root.string(), " has both ", slot, " and ", path,
                       ", so it is unclear which belongs to the pair");
      }
      slot = std::move(path);
    }
  }
  std::vector<internal::Pair> pairs;
  for (auto& [stem, pair] : by_stem) pairs.push_back(std::move(pair));
  DataFlow flow(std::make_shared<internal::ImagePairSource>(sides, std::move(pairs)));
  BELFRY_RETURN_IF_ERROR(WithContext(internal::CheckAnyUsable(flow), first_folder.string(), " and ",
                                     second_folder.string()));
  return flow;
}

}  // namespace belfry
