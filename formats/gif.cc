#include <gif_lib.h>

#include <algorithm>
#include <vector>

#include "belfry/base/status.h"
#include "belfry/formats/image_codecs.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::internal {
namespace {

// Reads no further than the first frame.
class GifDecoder {
 public:
  explicit GifDecoder(std::string_view bytes)
      : bytes_(bytes), gif_(DGifOpen(this, OnRead, &open_error_)) {}
  ~GifDecoder() {
    if (gif_ != nullptr) DGifCloseFile(gif_, nullptr);
  }
  GifDecoder(const GifDecoder&) = delete;
  GifDecoder& operator=(const GifDecoder&) = delete;

  absl::StatusOr<StoredImage> Decode() {
    if (gif_ == nullptr || !FindFrame()) return Failure();
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* colors = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    if (colors == nullptr) return Invalid("the GIF has no palette");
    std::vector<Rgba> palette;
    for (const GifColorType& color : std::span(colors->Colors, colors->ColorCount)) {
      const bool is_clear = std::ssize(palette) == transparent_;
      palette.push_back({color.Red, color.Green, color.Blue, is_clear ? uint8_t{0} : uint8_t{255}});
    }
    BELFRY_RETURN_IF_ERROR(CheckPixelCount(frame.Height, frame.Width));
    BELFRY_ASSIGN_OR_RETURN(Tensor indices,
                            AllocatePixels(kU8, std::max(gif_->SHeight, frame.Top + frame.Height),
                                           std::max(gif_->SWidth, frame.Left + frame.Width), 1));
    std::ranges::fill(indices.values<uint8_t>(), std::max(transparent_, 0));
    if (!ReadRows(frame, indices)) return Failure();
    return FromPalette(indices, palette);
  }

 private:
  static int OnRead(GifFileType* gif, GifByteType* out, int wanted) {
    auto* self = static_cast<GifDecoder*>(gif->UserData);
    const int count = std::min<int64_t>(wanted, std::ssize(self->bytes_));
    std::copy_n(self->bytes_.begin(), count, out);
    self->bytes_.remove_prefix(count);
    return count;
  }

  bool FindFrame() {
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif_, &type) == GIF_OK && type == EXTENSION_RECORD_TYPE) {
      int code = 0;
      GifByteType* block = nullptr;
      if (DGifGetExtension(gif_, &code, &block) != GIF_OK) return false;
      GraphicsControlBlock control;
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
          DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
        transparent_ = control.TransparentColor;
      }
      while (block != nullptr) {
        if (DGifGetExtensionNext(gif_, &block) != GIF_OK) return false;
      }
    }
    return type == IMAGE_DESC_RECORD_TYPE && DGifGetImageDesc(gif_) == GIF_OK;
  }

  bool ReadRows(const GifImageDesc& frame, Tensor& indices) {
    using Passes = std::vector<std::pair<int, int>>;  // The first row, and the step.
    const Passes passes = frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}};
    for (const auto& [first, step] : passes) {
      for (int y = first; y < frame.Height; y += step) {
        uint8_t* row =
            &indices.values<uint8_t>()[(frame.Top + y) * indices.shape()[1] + frame.Left];
        if (DGifGetLine(gif_, row, frame.Width) != GIF_OK) return false;
      }
    }
    return true;
  }

  absl::Status Failure() const {
    const int code = gif_ == nullptr ? open_error_ : gif_->Error;
    if (code == D_GIF_ERR_NOT_ENOUGH_MEM) return absl::ResourceExhaustedError("out of memory");
    if (bytes_.empty()) return absl::DataLossError("the GIF is cut short");
    const char* reason = GifErrorString(code);
    return absl::DataLossError(
        absl::StrCat("the GIF is damaged: ", reason != nullptr ? reason : "it has no frame"));
  }

  std::string_view bytes_;
  int open_error_ = 0;
  int transparent_ = NO_TRANSPARENT_COLOR;
  GifFileType* gif_;
};

}  // namespace

absl::StatusOr<StoredImage> DecodeGif(std::string_view bytes) { return GifDecoder(bytes).Decode(); }

}  // namespace belfry::internal
