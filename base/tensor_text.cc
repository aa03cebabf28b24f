// How a Tensor prints.
#include <ostream>

#include "absl/strings/str_cat.h"
#include "belfry/base/tensor.h"

namespace belfry {
namespace {

constexpr int64_t kWholeUpTo = 256;  // Elements.

// `ends` entries at either end of each axis, from the element `first` on.
void AppendAxis(const Tensor& tensor, int axis, int64_t first, int64_t ends, std::string& text) {
  const Shape& shape = tensor.shape();
  if (axis == shape.rank()) {
    if (tensor.dtype() == kI64) return absl::StrAppend(&text, tensor.values<int64_t>()[first]);
    if (IsFloat(tensor.dtype())) return absl::StrAppend(&text, tensor.At(first));
    return absl::StrAppend(&text, static_cast<int64_t>(tensor.At(first)));
  }
  text += '[';
  for (int64_t i = 0; i < shape[axis]; ++i) {
    if (i > 0) text += ", ";
    if (i == ends && shape[axis] > 2 * ends) {
      text += "..., ";
      i = shape[axis] - ends;
    }
    AppendAxis(tensor, axis + 1, first * shape[axis] + i, ends, text);
  }
  text += ']';
}

}  // namespace

std::string Tensor::ToString() const {
  std::string text = absl::StrCat(type_, " ");
  if (num_elements() == 0) return text + "[]";
  const int64_t ends = shape().rank() <= 2 ? 3 : shape().rank() <= 4 ? 2 : 1;
  AppendAxis(*this, 0, 0, num_elements() <= kWholeUpTo ? kWholeUpTo : ends, text);
  return text;
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << tensor.ToString();
}

}  // namespace belfry
