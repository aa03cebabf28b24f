#include "belfry/trainers/tower_devices.h"

#include <map>

#include "belfry/base/status.h"

namespace belfry::internal {

DeviceList DevicesOf(const std::vector<TowerHandle>& towers) {
  DeviceList devices;
  for (const TowerHandle& tower : towers) {
    devices.push_back((tower.inputs.empty() ? tower.costs : tower.inputs)[0].device());
  }
  return devices;
}

absl::Status MoveTowers(const DeviceList& from, const DeviceList& to, GraphData& graph) {
  if (from.size() != to.size()) {
    return Invalid("the graph has ", from.size(), " towers, which need as many devices, not ",
                   to.size());
  }
  std::map<DeviceName, DeviceName> by_first_tower;
  for (size_t tower = 0; tower < to.size(); ++tower) {
    BELFRY_ASSIGN_OR_RETURN(const DeviceName checked, DeviceName::Parse(to[tower].ToString()));
    if (checked != to[tower]) return Invalid("write the device ", to[tower], " as ", checked);
    by_first_tower.try_emplace(from[tower], to[tower]);
  }
  const auto moved = [&](const DeviceName& device, int tower) {
    if (tower >= 0 && tower < std::ssize(from) && from[tower] == device) return to[tower];
    const auto found = by_first_tower.find(device);
    return found == by_first_tower.end() ? device : found->second;
  };
  for (int id = 0; id < graph.num_nodes(); ++id) {
    graph.MoveNode(id, moved(graph.node(id).device, graph.node(id).tower));
  }
  for (int id = 0; id < graph.num_variables(); ++id) {
    graph.MoveVariable(id, moved(graph.variable(id).device, kNoTower));
  }
  return absl::OkStatus();
}

}  // namespace belfry::internal
