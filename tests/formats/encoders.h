// The writers of formats that Belfry only reads.
#ifndef BELFRY_TESTS_FORMATS_ENCODERS_H_
#define BELFRY_TESTS_FORMATS_ENCODERS_H_

#include <turbojpeg.h>
#include <zlib.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "belfry/base/tensor.h"

namespace belfry {

inline std::string Gzipped(std::string bytes) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, 15 + 16, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

struct JpegOptions {
  int bits = 8;  // 8, 12, or 16, which is lossless.
  bool progressive = false;
  int quality = 95;
  int subsampling = TJSAMP_444;
};

// `image` is u8 RGB, or CMYK as Adobe stores it.
inline std::string JpegBytes(const Tensor& image, const JpegOptions& options = {}) {
  tjhandle handle = tj3Init(TJINIT_COMPRESS);
  tj3Set(handle, TJPARAM_QUALITY, options.quality);
  tj3Set(handle, TJPARAM_SUBSAMP, options.subsampling);
  tj3Set(handle, TJPARAM_PROGRESSIVE, options.progressive);
  tj3Set(handle, TJPARAM_LOSSLESS, options.bits == 16);
  const int format = image.shape()[2] == 4 ? TJPF_CMYK : TJPF_RGB;
  if (format == TJPF_CMYK) tj3Set(handle, TJPARAM_COLORSPACE, TJCS_CMYK);
  std::vector<uint16_t> wide;
  for (const int value : image.values<uint8_t>())
    wide.push_back(value * ((1 << options.bits) - 1) / 255);
  unsigned char* buffer = nullptr;
  size_t size = 0;
  const auto compress = [&](auto function, const auto* samples) {
    return function(handle, samples, image.shape()[1], 0, image.shape()[0], format, &buffer, &size);
  };
  const int result = options.bits == 8 ? compress(tj3Compress8, image.values<uint8_t>().data())
                     : options.bits == 12
                         ? compress(tj3Compress12, reinterpret_cast<int16_t*>(wide.data()))
                         : compress(tj3Compress16, wide.data());
  if (result != 0) throw std::runtime_error(tj3GetErrorStr(handle));
  std::string bytes(buffer, buffer + size);
  tj3Free(buffer);
  tj3Destroy(handle);
  return bytes;
}

}  // namespace belfry

#endif  // BELFRY_TESTS_FORMATS_ENCODERS_H_
