// The devices that a graph's towers are on.
#ifndef BELFRY_TRAINERS_TOWER_DEVICES_H_
#define BELFRY_TRAINERS_TOWER_DEVICES_H_

#include <vector>

#include "belfry/graph/graph_data.h"
#include "belfry/trainers/tower.h"

namespace belfry::internal {

DeviceList DevicesOf(const std::vector<TowerHandle>& towers);

// Moves all that is on a tower's device, variables and updates included, to its new one.
absl::Status MoveTowers(const DeviceList& from, const DeviceList& to, GraphData& graph);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_TOWER_DEVICES_H_
