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

inline std::string BigEndian(uint32_t value) {
  std::string bytes;
  for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(value >> shift);
  return bytes;
}

inline std::string PngChunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return BigEndian(data.size()) + body +
         BigEndian(crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

// One row of `width` pixels. `chunks` go before it.
inline std::string PngRow(int width, char bits, char color_type, const std::string& row,
                          const std::string& chunks = "") {
  const std::string unfiltered = '\0' + row;
  uLongf size = compressBound(unfiltered.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size,
           reinterpret_cast<const Bytef*>(unfiltered.data()), unfiltered.size());
  packed.resize(size);
  return "\x89PNG\r\n\x1a\n" +
         PngChunk("IHDR",
                  BigEndian(width) + BigEndian(1) + std::string{bits, color_type, 0, 0, 0}) +
         chunks + PngChunk("IDAT", packed) + PngChunk("IEND", "");
}

// Of grey levels from 0 to 65535.
inline std::string DeepPngRow(const std::vector<int>& levels) {
  std::string row;
  for (const int level : levels) row += BigEndian(level).substr(2);
  return PngRow(static_cast<int>(levels.size()), 16, 0, row);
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
