#include "belfry/runtime/cluster/cluster.h"

#include <utility>

#include "belfry/base/status.h"
#include "belfry/runtime/cluster/agreement.h"

namespace belfry {

Cluster::Cluster(std::unique_ptr<internal::Network> network) : network_(std::move(network)) {}
Cluster::~Cluster() = default;

int Cluster::rank() const { return network_->rank(); }
int Cluster::size() const { return network_->size(); }

absl::Status Cluster::Finish() {
  BELFRY_RETURN_IF_ERROR(internal::AllGather(*network_, "leaving the job").status());
  return network_->Close();
}

}  // namespace belfry
