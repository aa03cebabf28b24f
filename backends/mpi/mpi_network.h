// The Network of a job that mpirun or srun started.
#ifndef BELFRY_BACKENDS_MPI_MPI_NETWORK_H_
#define BELFRY_BACKENDS_MPI_MPI_NETWORK_H_

#include <memory>
#include <string>

#include "belfry/runtime/cluster/network.h"

namespace belfry::internal::mpi {

// Null if no launcher started this process along with others; MPI is then not loaded. Processes of
// one host that were given the same cores divide them. `visible_cards` names the GPUs that a
// process sees by their UUIDs, as a scheduler may give each process another card as its number 0.
absl::StatusOr<std::unique_ptr<Network>> JoinLaunchedJob(std::string (*visible_cards)());

}  // namespace belfry::internal::mpi

#endif  // BELFRY_BACKENDS_MPI_MPI_NETWORK_H_
