// Python's pickles, as far as torch.save uses them. Nothing that one names is ever called: a call
// is only noted.
#ifndef BELFRY_FORMATS_PICKLE_H_
#define BELFRY_FORMATS_PICKLE_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/formats/byte_source.h"

namespace belfry::internal {

struct Pickle {
  static constexpr size_t kMaxSteps = 1 << 22;

  struct Object {
    enum class Kind { kOther, kInteger, kText, kName, kSequence, kDictionary, kCall, kReference };

    Kind kind = Kind::kOther;
    int64_t integer = 0;
    std::string text;  // Of a name, as in "torch FloatStorage".
    std::vector<size_t>
        items;  // Of a call, what is called and its arguments; of a reference, its key.
    std::vector<size_t> entries;  // Keys and values in turn, which a call's result may get too.
  };

  std::vector<Object> objects;  // They may refer to each other in circles.
  size_t root = 0;
};

// Reads up to the pickle's end.
absl::StatusOr<Pickle> ReadPickle(ByteSource& source);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_PICKLE_H_
