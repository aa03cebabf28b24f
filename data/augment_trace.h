// Learning which of the resizing and cropping augmentors some code applies, so that a run can store
// them.
#ifndef BELFRY_DATA_AUGMENT_TRACE_H_
#define BELFRY_DATA_AUGMENT_TRACE_H_

#include <cstdint>
#include <vector>

#include "belfry/data/dataflow.h"
#include "belfry/data/resize.h"

namespace belfry::internal {

struct PictureStep {
  enum class Kind { kResize, kResizeShortSide, kCenterCrop };

  Kind kind = Kind::kResize;
  int64_t height = 0;  // For the short side, both are its length.
  int64_t width = 0;
  ResizeFilter filter = ResizeFilter::kBilinear;

  bool operator==(const PictureStep&) const = default;
};

Augmentor AugmentorOf(const PictureStep& step);

// Notes each such step that is applied on this thread while it lives. They do not nest.
class [[nodiscard]] AugmentTrace {
 public:
  AugmentTrace();
  ~AugmentTrace();
  AugmentTrace(const AugmentTrace&) = delete;
  AugmentTrace& operator=(const AugmentTrace&) = delete;

  const std::vector<PictureStep>& steps() const { return steps_; }

 private:
  std::vector<PictureStep> steps_;
};

}  // namespace belfry::internal

#endif  // BELFRY_DATA_AUGMENT_TRACE_H_
