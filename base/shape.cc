#include "belfry/base/shape.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "belfry/base/status.h"

namespace belfry {

bool Shape::is_known() const { return std::ranges::find(dims_, kAny) == dims_.end(); }

int64_t Shape::num_elements() const {
  int64_t count = 1;
  for (const int64_t size : dims_) {
    if (size == kAny) return kAny;
    count *= size;
  }
  return count;
}

bool Shape::IsCompatibleWith(const Shape& other) const {
  return std::ranges::equal(dims_, other.dims_, DimsAgree);
}

absl::Status Shape::Check() const {
  if (rank() > kMaxRank) return Invalid("a shape has ", rank(), " axes; the limit is ", kMaxRank);
  // Empty axes count as 1, so that no product of some of the axes can overflow either.
  int64_t count = 1;
  for (const int64_t size : dims_) {
    if (size < kAny) return Invalid("the shape ", *this, " has a negative size");
    if (size > kMaxElements / count) {
      return Invalid("the shape ", *this, " has more than the limit of 2^40 elements");
    }
    count *= std::max<int64_t>(size, 1);
  }
  return absl::OkStatus();
}

std::string Shape::ToString() const {
  const auto format = [](std::string* out, int64_t size) {
    size == kAny ? absl::StrAppend(out, "?") : absl::StrAppend(out, size);
  };
  return absl::StrCat("[", absl::StrJoin(dims_, ", ", format), "]");
}

}  // namespace belfry
