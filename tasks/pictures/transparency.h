// Giving a result the transparency of the picture that it was made from.
#ifndef BELFRY_TASKS_PICTURES_TRANSPARENCY_H_
#define BELFRY_TASKS_PICTURES_TRANSPARENCY_H_

#include <string>

#include "belfry/data/picture.h"

namespace belfry::internal {

// `result`, which the model made of the picture at `path`, with that picture's transparency.
// It is u8, or f32 in [-1, 1], which it stays if the picture is opaque.
absl::StatusOr<Tensor> WithAlphaOf(const std::string& path, ImageFormat format,
                                   const Tensor& result);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_TRANSPARENCY_H_
