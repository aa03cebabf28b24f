// The processes that mpirun or Slurm started for one job. docs/mpi.md says how they train.
#ifndef BELFRY_RUNTIME_CLUSTER_CLUSTER_H_
#define BELFRY_RUNTIME_CLUSTER_CLUSTER_H_

#include <memory>

#include "absl/status/status.h"

namespace belfry {

namespace internal {
class Network;
}  // namespace internal

// Made by JoinCluster (backends/backends.h).
class Cluster {
 public:
  explicit Cluster(std::unique_ptr<internal::Network> network);
  ~Cluster();

  int rank() const;
  int size() const;

  // Waits for all processes to come here. One that exits without it ends the job as a failure.
  absl::Status Finish();

  // For Belfry's own use.
  internal::Network& network() const { return *network_; }

 private:
  std::unique_ptr<internal::Network> network_;
};

// Whether this is the process that logs and saves: rank 0, or the only one.
inline bool IsChief(const Cluster* cluster) { return cluster == nullptr || cluster->rank() == 0; }

}  // namespace belfry

#endif  // BELFRY_RUNTIME_CLUSTER_CLUSTER_H_
