// Every op that a stored graph may name.
#ifndef BELFRY_OPS_REGISTRY_H_
#define BELFRY_OPS_REGISTRY_H_

#include "absl/status/status.h"
#include "belfry/graph/op_def.h"

namespace belfry {

// Belfry's own ops and those that the program has registered. Thread-safe.
OpTable AllOps();

}  // namespace belfry

#endif  // BELFRY_OPS_REGISTRY_H_
