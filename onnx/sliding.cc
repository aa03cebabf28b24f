#include "belfry/onnx/sliding.h"

#include <algorithm>

namespace belfry::internal::importing {

std::vector<Sliding> SlidingsOf(Call& call, const Integers& kernel, bool pads_itself) {
  const Value& x = call.In(0, 3);
  const size_t count = x.rank() - 2;
  const Integers sizes =
      call.Has("kernel_shape") || kernel.empty() ? call.List("kernel_shape", count, 0, 1) : kernel;
  if (sizes.size() != count || (!kernel.empty() && sizes != kernel) ||
      std::ranges::min(sizes) < 1 || std::ranges::max(sizes) > 1 << 20)
    Fail("its kernel does not fit its weights or its input");
  const Integers strides = call.List("strides", count, 1, 1);
  const Integers dilations = call.List("dilations", count, 1, 1);
  const Integers pads = call.List("pads", 2 * count, 0, 0);
  const std::string mode = call.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  std::vector<Sliding> slidings;
  for (size_t i = 0; i < count; ++i) {
    Sliding& along = slidings.emplace_back(sizes[i], strides[i], dilations[i]);
    if (mode == "NOTSET") {
      along.before = pads[i];
      along.after = pads[count + i];
    } else if (mode != "VALID" && pads_itself) {
      const Dim size = x.dim(static_cast<int>(i) + 2);
      along.is_same = size.source && mode == "SAME_UPPER";
      const int64_t rest =
          along.stride == 1 || along.is_same
              ? 0
              : (Fixed(size, "the size that it pads") + along.stride - 1) % along.stride;
      const int64_t total = std::max<int64_t>(along.reach() - 1 - rest, 0);
      along.before = (total + (mode == "SAME_LOWER" ? 1 : 0)) / 2;
      along.after = total - along.before;
    }
  }
  return slidings;
}

Window WindowOf(std::span<const Sliding> slidings) {
  const Sliding& w = slidings.back();
  const Sliding h = slidings.size() > 1 ? slidings[slidings.size() - 2] : Sliding();
  return {{h.stride, w.stride},
          h.is_same || w.is_same ? kSame : Padding{false, h.before, h.after, w.before, w.after},
          {h.dilation, w.dilation}};
}

}  // namespace belfry::internal::importing
