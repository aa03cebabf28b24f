#include "belfry/formats/animation.h"

#include <webp/encode.h>
#include <webp/mux.h>

#include <memory>

#include "absl/cleanup/cleanup.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::internal {

absl::Status WriteAnimation(const std::filesystem::path& path, const Tensor& frames,
                            int frames_per_second) {
  const Shape& shape = frames.shape();
  const int height = static_cast<int>(shape[1]);
  const int width = static_cast<int>(shape[2]);
  const std::unique_ptr<WebPAnimEncoder, decltype(&WebPAnimEncoderDelete)> encoder(
      WebPAnimEncoderNew(width, height, nullptr), WebPAnimEncoderDelete);
  WebPPicture picture;
  if (encoder == nullptr || WebPPictureInit(&picture) == 0)
    return Invalid("a WebP cannot have ", height, "x", width, " pixels");
  WebPData file = {};
  const absl::Cleanup cleanup = [&] {
    WebPPictureFree(&picture);
    WebPDataClear(&file);
  };
  picture.use_argb = 1;
  picture.width = width;
  picture.height = height;
  const auto milliseconds = [&](int64_t frame) {
    return static_cast<int>(frame * 1000 / frames_per_second);
  };
  bool is_good = true;
  for (int64_t i = 0; i < shape[0] && is_good; ++i) {
    BELFRY_ASSIGN_OR_RETURN(
        const Tensor rgba,
        ConvertChannels(frames.Rows(i, 1).Reshaped({height, width, shape[3]}), 4));
    // Without a configuration, a frame is lossless.
    is_good = WebPPictureImportRGBA(&picture, rgba.values<uint8_t>().data(), 4 * width) != 0 &&
              WebPAnimEncoderAdd(encoder.get(), &picture, milliseconds(i), nullptr) != 0;
  }
  if (!is_good ||
      WebPAnimEncoderAdd(encoder.get(), nullptr, milliseconds(shape[0]), nullptr) == 0 ||
      WebPAnimEncoderAssemble(encoder.get(), &file) == 0) {
    return Invalid("cannot encode ", path.string(), ": ", WebPAnimEncoderGetError(encoder.get()));
  }
  return WriteFileDurably(path,
                          std::string_view(reinterpret_cast<const char*>(file.bytes), file.size));
}

}  // namespace belfry::internal
