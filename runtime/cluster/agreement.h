// Keeping the processes of a job in step, and naming the one that is not.
#ifndef BELFRY_RUNTIME_CLUSTER_AGREEMENT_H_
#define BELFRY_RUNTIME_CLUSTER_AGREEMENT_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/runtime/cluster/network.h"

namespace belfry::internal {

// Gives each process's `value`. Fails in all unless they are `doing` the same, as in "reading x".
// Whatever else the processes do together begins with this, so no two calls are ever confused.
absl::StatusOr<std::vector<int64_t>> AllGather(Network& network, std::string_view doing,
                                               int64_t value = 0);

// Fails in all, with FailedPrecondition, the rank and its first line that differs from the others'.
absl::Status RequireSame(Network& network, std::string_view what,
                         std::span<const std::string> lines);

// Gives every process the text of `root`.
absl::Status Share(Network& network, std::string_view what, std::string& text, int root = 0);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_CLUSTER_AGREEMENT_H_
