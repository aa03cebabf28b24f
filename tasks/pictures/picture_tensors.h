// Cutting, stacking and converting pictures, which are [height, width, channels].
#ifndef BELFRY_TASKS_PICTURES_PICTURE_TENSORS_H_
#define BELFRY_TASKS_PICTURES_PICTURE_TENSORS_H_

#include <cstdint>
#include <vector>

#include "belfry/base/tensor.h"

namespace belfry::internal {

// A part of it. Past the picture's end, its last row and column repeat.
Tensor CutOut(const Tensor& picture, int64_t top, int64_t left, int64_t height, int64_t width);

// From a picture, or several of one type, to a batch, and from a batch to one of its pictures.
Tensor AsBatch(const Tensor& sample);
Tensor AsBatch(const std::vector<Tensor>& samples);
Tensor SampleOf(const Tensor& batch, int64_t index);
// Copies a picture over that one of `batch`.
void Place(const Tensor& picture, int64_t index, Tensor& batch);

// From u8, or values in [-1, 1], to u8.
Tensor AsBytes(const Tensor& picture);
// What a model made of `picture`, as deep as that.
Tensor AsDeepAs(const Tensor& picture, const Tensor& values);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_PICTURE_TENSORS_H_
