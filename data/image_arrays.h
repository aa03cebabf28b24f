// Flows over arrays of pictures.
#ifndef BELFRY_DATA_IMAGE_ARRAYS_H_
#define BELFRY_DATA_IMAGE_ARRAYS_H_

#include "belfry/data/labels.h"
#include "belfry/data/picture.h"
#include "belfry/formats/array_reader.h"

namespace belfry::internal {

// Takes what NumPy's users keep: pictures without channels, or with up to four last or first.
absl::Status CheckImageArray(const TensorType& type);

// From whole numbers of the shape [count] or [count, 1].
absl::StatusOr<Labels> LabelsOfArray(const Tensor& labels, int64_t count);

// A sample's name is a checksum of its values, so that it does not depend on the other rows.
DataFlow ImageArrayFlow(ArrayReader images, Labels labels, const PictureFormat& format);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_IMAGE_ARRAYS_H_
