// clang-format off: each of these needs the one before it.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <csetjmp>
#include <vector>

#include "belfry/base/status.h"
#include "belfry/formats/image_codecs.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::internal {
namespace {

// Encoders write about ten. Each costs a pass over the whole picture.
constexpr int kMaxScans = 500;

// libjpeg reports errors by a long jump, which runs no destructors. So all that has one is a member
// here, and the steps given to Try() hold plain values only.
class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  absl::StatusOr<StoredImage> Decode(std::string_view bytes, const DecodeOptions& options) {
    BELFRY_RETURN_IF_ERROR(Try([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info_, TRUE);
    }));
    BELFRY_RETURN_IF_ERROR(CheckPixelCount(info_.image_height, info_.image_width));
    if (info_.out_color_space == JCS_UNKNOWN) return Invalid("the JPEG has no known colour space");
    StoredImage image{.orientation = Orientation()};
    info_.scale_denom = SwapsAxes(image.orientation)
                            ? Shrinkage(options.min_width, options.min_height)
                            : Shrinkage(options.min_height, options.min_width);
    BELFRY_RETURN_IF_ERROR(Try([&] { jpeg_start_decompress(&info_); }));
    const bool is_deep = info_.data_precision > 8 && info_.out_color_space != JCS_CMYK;
    BELFRY_ASSIGN_OR_RETURN(
        image.pixels, AllocatePixels(is_deep ? kF32 : kU8, info_.output_height, info_.output_width,
                                     info_.output_components));
    BELFRY_RETURN_IF_ERROR(info_.data_precision <= 8 ? ReadRows(jpeg_read_scanlines, image.pixels)
                           : info_.data_precision <= 12
                               ? ReadRows(jpeg12_read_scanlines, image.pixels)
                               : ReadRows(jpeg16_read_scanlines, image.pixels));
    if (info_.out_color_space == JCS_CMYK) {
      BELFRY_ASSIGN_OR_RETURN(image.pixels, FromCmyk(image.pixels));
    }
    return image;
  }

 private:
  template <typename Step>
  absl::Status Try(const Step& step) {
    if (setjmp(jump_) != 0) return Failure();
    step();
    return absl::OkStatus();
  }

  absl::Status Failure() {
    if (info_.input_scan_number > kMaxScans) {
      return Invalid("the JPEG has over ", kMaxScans, " scans");
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) return absl::DataLossError("the JPEG is cut short");
    char text[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), text);
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) return absl::ResourceExhaustedError(text);
    return absl::DataLossError(absl::StrCat("the JPEG is damaged: ", text));
  }

  static void OnError(j_common_ptr info) {
    std::longjmp(static_cast<JpegDecoder*>(info->client_data)->jump_, 1);
  }

  // A warning means that pixels are lost, except for these, which cameras and editors often cause.
  static void OnMessage(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL) {
      OnError(info);
    }
  }

  static void OnProgress(j_common_ptr info) {
    if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > kMaxScans) OnError(info);
  }

  int Orientation() const {
    std::string_view exif;
    std::string_view xmp;
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (exif.empty() && data.starts_with("Exif")) exif = data;
      if (data.starts_with("http://ns.adobe.com/xap/1.0/")) xmp = data;
    }
    return OrientationOf(exif, xmp);
  }

  int Shrinkage(int64_t min_height, int64_t min_width) const {
    if (min_height <= 0 || min_width <= 0) return 1;
    for (const int factor : {8, 4, 2}) {
      if (info_.image_height / factor >= min_height && info_.image_width / factor >= min_width) {
        return factor;
      }
    }
    return 1;
  }

  template <typename Sample>
  absl::Status ReadRows(JDIMENSION (*read)(j_decompress_ptr, Sample**, JDIMENSION),
                        Tensor& pixels) {
    std::vector<Sample> row(pixels.shape()[1] * pixels.shape()[2]);
    const bool is_deep = pixels.dtype() == kF32;
    auto* out = reinterpret_cast<uint8_t*>(pixels.bytes().data());
    auto* deep = reinterpret_cast<float*>(out);
    const int top = (1 << info_.data_precision) - 1;
    return Try([&] {
      for (size_t at = 0; at < info_.output_height * row.size(); at += row.size()) {
        Sample* into = top == 255 ? reinterpret_cast<Sample*>(out + at) : row.data();
        read(&info_, &into, 1);
        for (size_t i = 0; top != 255 && i < row.size(); ++i) {
          if (is_deep) {
            deep[at + i] = row[i] * 255.0 / top;
          } else {
            out[at + i] = (row[i] * 255 + top / 2) / top;
          }
        }
      }
    });
  }

  absl::StatusOr<Tensor> FromCmyk(const Tensor& cmyk) const {
    BELFRY_ASSIGN_OR_RETURN(Tensor rgb,
                            Tensor::Allocate({kU8, {cmyk.shape()[0], cmyk.shape()[1], 3}}));
    // Adobe's programs store how much light is left, the others how much ink there is.
    const auto light = [this](int value) { return info_.saw_Adobe_marker ? value : 255 - value; };
    const std::span<const uint8_t> in = cmyk.values<uint8_t>();
    uint8_t* out = rgb.values<uint8_t>().data();
    for (size_t at = 0; at < in.size(); at += 4) {
      for (int i = 0; i < 3; ++i) *out++ = (light(in[at + i]) * light(in[at + 3]) + 127) / 255;
    }
    return rgb;
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
};

}  // namespace

absl::StatusOr<StoredImage> DecodeJpeg(std::string_view bytes, const DecodeOptions& options) {
  return JpegDecoder().Decode(bytes, options);
}

}  // namespace belfry::internal
