// The layers of the zoo that a user can take from the library, or write from simpler ops.
#ifndef BELFRY_BENCH_WORKLOADS_PARTS_H_
#define BELFRY_BENCH_WORKLOADS_PARTS_H_

#include <functional>
#include <string>

#include "belfry/graph/builder.h"

namespace belfry::internal {

struct Parts {
  Layer relu6;
  Layer gelu;
  Layer silu;
  std::function<Layer(const std::string& name, int64_t units)> linear;
  std::function<Layer(const std::string& name, int64_t groups)> group_norm;
  std::function<Layer(const std::string& name, int64_t heads, bool causal)> attention;
  std::function<Layer(const std::string& name, int64_t size)> lstm;
};

const Parts& LibraryParts();
const Parts& PartsByHand();

}  // namespace belfry::internal

#endif  // BELFRY_BENCH_WORKLOADS_PARTS_H_
