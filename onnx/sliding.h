// How the window of one of ONNX's convolutions or poolings slides.
#ifndef BELFRY_ONNX_SLIDING_H_
#define BELFRY_ONNX_SLIDING_H_

#include <vector>

#include "belfry/onnx/call.h"
#include "belfry/ops/window.h"

namespace belfry::internal::importing {

// Along one axis.
struct Sliding {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
  bool is_same = false;  // As kSame, for a size that a feed decides.

  int64_t reach() const { return (kernel - 1) * dilation + 1; }
};

// For each axis after the channels of the first input. `kernel` is empty if only the attributes
// tell it. Without `pads_itself`, auto_pad is left to the caller.
std::vector<Sliding> SlidingsOf(Call& call, const Integers& kernel, bool pads_itself = true);

// Of the last two, or of one as the width.
Window WindowOf(std::span<const Sliding> slidings);

}  // namespace belfry::internal::importing

#endif  // BELFRY_ONNX_SLIDING_H_
