// Collectives among simulated cards.
#ifndef BELFRY_BACKENDS_SIMULATED_COMMUNICATOR_H_
#define BELFRY_BACKENDS_SIMULATED_COMMUNICATOR_H_

#include <memory>
#include <span>

#include "belfry/backends/simulated/machine.h"

namespace belfry::internal::simulated {

// As Driver::Connect. Several processes must be on one host: they meet in a temporary folder.
absl::StatusOr<std::unique_ptr<gpu::Communicator>> NewCommunicator(Machine& machine,
                                                                   std::span<const int> gpus,
                                                                   Network* network);

}  // namespace belfry::internal::simulated

#endif  // BELFRY_BACKENDS_SIMULATED_COMMUNICATOR_H_
