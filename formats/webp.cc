#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "belfry/base/status.h"
#include "belfry/formats/image_codecs.h"

namespace belfry::internal {
namespace {

// Empty if the file has none.
std::string_view ChunkOf(const WebPDemuxer* file, const char* name) {
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(file, name, 1, &found) == 0) return {};
  const std::string_view bytes(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return bytes;
}

}  // namespace

// libwebp reads a still picture as an animation of one frame.
absl::StatusOr<StoredImage> DecodeWebp(std::string_view bytes) {
  absl::Status damaged = absl::DataLossError("the WebP is damaged or cut short");
  const WebPData data = {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file(WebPDemux(&data),
                                                                      WebPDemuxDelete);
  if (file == nullptr) return damaged;
  StoredImage image{.orientation =
                        OrientationOf(ChunkOf(file.get(), "EXIF"), ChunkOf(file.get(), "XMP "))};
  BELFRY_ASSIGN_OR_RETURN(image.pixels,
                          AllocatePixels(kU8, WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT),
                                         WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH), 4));
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int time = 0;
  if (decoder == nullptr || WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0)
    return damaged;
  std::copy_n(rgba, image.pixels.num_elements(), image.pixels.values<uint8_t>().begin());
  return image;
}

}  // namespace belfry::internal
