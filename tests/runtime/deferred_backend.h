// A backend whose "gpu" devices are as awkward as the Device interface allows. Their memory starts
// as NaN, and neither the host nor another device's kernels can touch it. Their streams put work
// off, take turns in a seeded order, and go on after an error. Its "cpu" devices are the real ones.
#ifndef BELFRY_TESTS_RUNTIME_DEFERRED_BACKEND_H_
#define BELFRY_TESTS_RUNTIME_DEFERRED_BACKEND_H_

#include <cstdint>

#include "belfry/runtime/session.h"

namespace belfry {

Session NewDeferredSession(Graph graph, const SessionOptions& options, uint64_t order_seed = 0);

}  // namespace belfry

#endif  // BELFRY_TESTS_RUNTIME_DEFERRED_BACKEND_H_
