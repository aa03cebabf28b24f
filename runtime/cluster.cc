#include "belfry/runtime/cluster.h"

#include <utility>

#include "belfry/base/status.h"
#include "belfry/runtime/agreement.h"

namespace belfry {

Cluster::Cluster(std::unique_ptr<internal::Network> network) : network_(std::move(network)) {}
Cluster::~Cluster() = default;

int Cluster::rank() const { return network_->rank(); }
int Cluster::size() const { return network_->size(); }

absl::Status Cluster::Finish() {
  BELFRY_RETURN_IF_ERROR(internal::Meet(*network_, "leaving the job").status());
  return network_->Close();
}

}  // namespace belfry
