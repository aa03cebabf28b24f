#include "belfry/data/image_arrays.h"

#include <cmath>

#include "absl/crc/crc32c.h"
#include "belfry/formats/pixels.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMaxChannels = 4;

template <typename T>
Tensor ChannelsLast(const Tensor& planar) {
  const Shape& shape = planar.shape();
  const int64_t plane = shape[1] * shape[2];
  Tensor result(planar.dtype(), {shape[1], shape[2], shape[0]});
  const T* in = planar.values<T>().data();
  T* out = result.values<T>().data();
  for (int64_t pixel = 0; pixel < plane; ++pixel) {
    for (int64_t channel = 0; channel < shape[0]; ++channel) *out++ = in[channel * plane + pixel];
  }
  return result;
}

class ImageArraySource final : public DataSource {
 public:
  ImageArraySource(ArrayReader images, Labels labels, const PictureFormat& format)
      : images_(std::move(images)), labels_(std::move(labels.values)), format_(format) {
    const Shape shape = images_.type().shape;
    shape_ = {shape[1], shape[2], shape.rank() == 4 ? shape[3] : 1};
  }

  int64_t size() const override { return images_.type().shape[0]; }

  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    BELFRY_ASSIGN_OR_RETURN(const Tensor row, images_.Rows(index, 1));
    Tensor image = ToLevels(row.Reshaped(shape_));
    if (shape_[2] > kMaxChannels) {
      image = image.dtype() == kU8 ? ChannelsLast<uint8_t>(image) : ChannelsLast<float>(image);
    }
    Datapoint sample(1);
    BELFRY_ASSIGN_OR_RETURN(sample[0], ToSample(image, format_));
    if (!labels_.empty()) sample.push_back(Tensor::Scalar(labels_[index], kI32));
    return sample;
  }

  std::string SampleName(int64_t index) const override {
    const absl::StatusOr<Tensor> row = images_.Rows(index, 1);
    if (!row.ok()) return "";
    const auto checksum = static_cast<uint32_t>(absl::ComputeCrc32c(BytesOf(*row)));
    return absl::StrCat(absl::Hex(checksum, absl::kZeroPad8));
  }

 private:
  // From 0 to 255.
  Tensor ToLevels(const Tensor& values) const {
    if (values.dtype() == kU8 && format_.range == kByteRange) return values;
    if (!format_.is_float()) return ToPixels(values, format_.range.black, format_.range.white);
    Tensor levels = values.Cast(kF32);
    const auto [black, white] = format_.range;
    for (float& level : levels.values<float>()) level = (level - black) * 255.0 / (white - black);
    return levels;
  }

  ArrayReader images_;
  std::vector<int32_t> labels_;
  PictureFormat format_;
  Shape shape_;  // Of one row.
};

}  // namespace

absl::Status CheckImageArray(const TensorType& type) {
  const Shape& shape = type.shape;
  const bool has_channels = shape.rank() == 4 && std::min(shape[1], shape[3]) <= kMaxChannels;
  if ((shape.rank() == 3 || has_channels) && shape.num_elements() > 0) return absl::OkStatus();
  return Invalid(
      "pictures have the shape [count, height, width] or [count, height, width, channels], with up "
      "to 4 channels, but these are ",
      type);
}

absl::StatusOr<Labels> LabelsOfArray(const Tensor& labels, int64_t count) {
  if (labels.shape() != Shape{count} && labels.shape() != Shape{count, 1}) {
    return Invalid(count, " pictures need one label each, but the labels are ", labels.type());
  }
  Labels result;
  for (int64_t i = 0; i < count; ++i) {
    const double label = labels.At(i);
    if (!(label >= 0 && label <= kMaxLabel && label == std::floor(label))) {
      return Invalid("label ", i, " is ", label, ", not a whole number from 0 to ", kMaxLabel);
    }
    result.values.push_back(static_cast<int32_t>(label));
  }
  return result;
}

DataFlow ImageArrayFlow(ArrayReader images, Labels labels, const PictureFormat& format) {
  return DataFlow(std::make_shared<ImageArraySource>(std::move(images), std::move(labels), format));
}

}  // namespace belfry::internal
