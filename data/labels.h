// Giving classes their numbers, and keeping to those that a model has learnt.
#ifndef BELFRY_DATA_LABELS_H_
#define BELFRY_DATA_LABELS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/data/data_record.h"

namespace belfry::internal {

inline constexpr int32_t kMaxLabel = (1 << 24) - 1;

struct Labels {
  std::vector<int32_t> values;     // One for each sample, or none.
  std::vector<std::string> names;  // By value. Empty if the values are plain numbers.
};

// As a class is stored and compared: valid UTF-8, composed, and on one line.
absl::StatusOr<std::string> ClassName(std::string_view bytes);

// Turns the data's own labels into the model's, and decides those if they are not decided yet:
// names in sorted order, or by value if all are numbers. A class that the model lacks comes after
// its others with `may_add`, and is an error without.
absl::Status Renumber(Labels& labels, DataContext& context, bool may_add);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_LABELS_H_
