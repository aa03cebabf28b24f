// The trial of a collective: every rank sends seeded values, and compares what it gets.
#ifndef BELFRY_BACKENDS_GPU_COLLECTIVE_CHECK_H_
#define BELFRY_BACKENDS_GPU_COLLECTIVE_CHECK_H_

#include <string>
#include <vector>

#include "belfry/backends/gpu/driver.h"

namespace belfry::internal::gpu {

struct Members {
  std::vector<Gpu*> gpus;  // By rank; null for another process's.
  Network* network;        // If there is one, all its processes check together.
  std::string library;
};

// Does nothing if the verdict is known. `abort` must end the other ranks' waits when one fails.
absl::Status CheckCollective(const CollectiveSpec& spec, const Members& members,
                             absl::FunctionRef<ProgramOr(int rank)> plan,
                             absl::FunctionRef<void()> abort);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_COLLECTIVE_CHECK_H_
