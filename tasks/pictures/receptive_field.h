// Which pixels of its input each pixel of a result depends on, read off the graph.
#ifndef BELFRY_TASKS_PICTURES_RECEPTIVE_FIELD_H_
#define BELFRY_TASKS_PICTURES_RECEPTIVE_FIELD_H_

#include <array>
#include <string>

#include "belfry/graph/graph.h"

namespace belfry::internal {

// Along height or width, in the input's pixels: position p depends on those from p * step - before
// up to (p + 1) * step + after, in any part of the input that starts at a multiple of `period`.
struct Reach {
  double step = 1;
  double before = 0;
  double after = 0;
  int64_t period = 1;
};

struct ReceptiveField {
  Shape result;
  std::array<Reach, 2> reach;
  // If there is no such bound: the first op that looks at the whole picture, or that may.
  std::string global_op;
};

// For pictures [batch, height, width, channels] of that known shape.
absl::StatusOr<ReceptiveField> ReceptiveFieldOf(const Output& output, const Output& input,
                                                const Shape& shape);

// Whether a sample's result is sure not to depend on the batch that it is in.
bool KeepsSamplesApart(const Output& output, const Output& input);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_RECEPTIVE_FIELD_H_
