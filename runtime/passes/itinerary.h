// The order in which a whole job's steps run and its values travel. Every process works out the
// same.
#ifndef BELFRY_RUNTIME_PASSES_ITINERARY_H_
#define BELFRY_RUNTIME_PASSES_ITINERARY_H_

#include <string>
#include <variant>
#include <vector>

#include "belfry/runtime/network.h"
#include "belfry/runtime/plan.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

// Values that travel together.
struct Shipment {
  ExchangeSpec spec;
  std::vector<int> devices;               // Of a sum's ranks.
  std::vector<std::vector<Use>> terms;    // By tensor, and then by sender.
  std::vector<std::vector<int>> results;  // By tensor: the values that stand for what arrives.
  const Node* node = nullptr;             // The first tensor's.
  bool is_gradient = false;
  int64_t bytes = 0;

  std::string Describe() const;
};

// Takes the plan's steps, whose collectives are all sums between processes, and gives them back
// with shipments in their place and wherever a value is needed in another process. All that needs
// n shipments in a row comes before all that needs more, so a process waits as late as it can.
std::vector<std::variant<Step, Shipment>> MakeItinerary(Plan& plan, const DeviceSet& devices,
                                                        const MpiOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PASSES_ITINERARY_H_
