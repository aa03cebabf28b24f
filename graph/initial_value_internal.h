// What only Belfry itself needs of initial_value.h.
#ifndef BELFRY_GRAPH_INITIAL_VALUE_INTERNAL_H_
#define BELFRY_GRAPH_INITIAL_VALUE_INTERNAL_H_

#include "belfry/graph/initial_value.h"

namespace belfry::internal {

absl::Status CheckInitialValue(const InitialValue& initial, const TensorType& type);
// The same bits for the same key, on any device.
absl::StatusOr<Tensor> Draw(const InitialValue& initial, const TensorType& type, uint64_t key);

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_INITIAL_VALUE_INTERNAL_H_
