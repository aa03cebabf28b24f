// Putting a picture of any size through a model, within a limit on memory.
#ifndef BELFRY_TASKS_PICTURES_TILES_H_
#define BELFRY_TASKS_PICTURES_TILES_H_

#include "belfry/tasks/pictures/picture_function.h"

namespace belfry::internal {

// As PictureFunction::Transform(), but a picture of u8 gives u8 and any other f32. One whose
// temporaries would take more than `memory_mib` goes through in overlapping tiles. They overlap by
// the receptive field, which gives the whole picture's result; where there is none, they are
// blended.
absl::StatusOr<Tensor> TransformInTiles(const PictureFunction& function, const Tensor& picture,
                                        int64_t multiple, int64_t memory_mib);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_TILES_H_
