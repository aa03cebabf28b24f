// Holding out samples that have no names, such as rows and passages.
#ifndef BELFRY_TASKS_CONTENT_SPLIT_H_
#define BELFRY_TASKS_CONTENT_SPLIT_H_

#include <cstdint>
#include <vector>

#include "belfry/data/dataset.h"

namespace belfry::internal {

// The positions of those in the options' split, which goes by the hashes of their contents.
absl::StatusOr<std::vector<int64_t>> HoldOutByContent(const std::vector<uint64_t>& hashes,
                                                      const DatasetOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_CONTENT_SPLIT_H_
