#include "belfry/graph/scopes.h"

#include <algorithm>

#include "belfry/graph/build_state.h"
#include "belfry/graph/builder.h"

namespace belfry {
namespace internal {

Scope::Scope() : guard_(std::make_unique<StateGuard>()) {}
Scope::~Scope() = default;
BuildState& Scope::state() { return **guard_; }

}  // namespace internal

GraphScope::GraphScope(Graph graph) : graph_(std::move(graph)) {
  state() = {.graph = &graph_.data()};
}

NameScope::NameScope(std::string_view name) { absl::StrAppend(&state().name_scope, name, "/"); }

LeastLoadedDeviceSetter::LeastLoadedDeviceSetter(DeviceName worker, DeviceList candidates,
                                                 std::source_location location)
    : worker_(std::move(worker)), candidates_(std::move(candidates)), loads_(candidates_.size()) {
  const CallSite site(location);
  if (candidates_.empty()) internal::Fail("LeastLoadedDeviceSetter needs at least one candidate");
}

DeviceName LeastLoadedDeviceSetter::PlaceVariable(std::string_view /*name*/,
                                                  const TensorType& type) {
  const auto least = std::ranges::min_element(loads_);
  *least += type.shape.num_elements();
  return candidates_[least - loads_.begin()];
}

std::string LeastLoadedDeviceSetter::ExplainNextVariable() const {
  if (loads_.size() == 1) return "its tower's device";
  const auto [least, most] = std::ranges::minmax(loads_);
  if (least == most) return absl::StrCat("the first of equally loaded devices");
  return absl::StrCat("least loaded: it held ", least, " elements, and the fullest ", most);
}

DeviceScope::DeviceScope(DeviceName device) {
  state().device = std::move(device);
  state().setter = nullptr;
}

DeviceScope::DeviceScope(std::string_view device, std::source_location location) {
  const CallSite site(location);
  absl::StatusOr<DeviceName> name = DeviceName::Parse(device);
  if (!name.ok()) internal::Fail(name.status().message());
  state().device = *std::move(name);
  state().setter = nullptr;
}

DeviceScope::DeviceScope(DeviceSetter& setter) { state().setter = &setter; }

ControlDependencies::ControlDependencies(const std::vector<Operation>& operations,
                                         std::source_location location) {
  const CallSite site(location);
  for (const Operation& operation : operations) {
    internal::RequireCurrent(operation);
    state().control_inputs.push_back(operation.id());
  }
}

}  // namespace belfry
