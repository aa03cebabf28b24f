// Guards that set the graph, names, device and control dependencies of what the calling thread
// builds while they live.
#ifndef BELFRY_GRAPH_SCOPES_H_
#define BELFRY_GRAPH_SCOPES_H_

#include <memory>
#include <source_location>
#include <string_view>
#include <vector>

#include "belfry/graph/graph.h"

namespace belfry {
namespace internal {
class StateGuard;
struct BuildState;

// The base of every guard: undoes its changes to the state when it goes.
class Scope {
 public:
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 protected:
  Scope();
  ~Scope();
  BuildState& state();

 private:
  std::unique_ptr<StateGuard> guard_;
};

}  // namespace internal

// Makes `graph` the current graph, with no other scope open. There is no default graph.
class [[nodiscard]] GraphScope : internal::Scope {
 public:
  [[nodiscard]] explicit GraphScope(Graph graph);

 private:
  Graph graph_;
};

// Prefixes the names of nodes, but not of variables. A name that is taken gets a suffix: Add_1.
class [[nodiscard]] NameScope : internal::Scope {
 public:
  [[nodiscard]] explicit NameScope(std::string_view name);
};

// Chooses devices. Placement is never changed silently: an absent device is an error.
class DeviceSetter {
 public:
  virtual ~DeviceSetter() = default;
  virtual DeviceName PlaceOp() = 0;
  virtual DeviceName PlaceVariable(std::string_view name, const TensorType& type) = 0;
  // Why the next variable will go where it does. `inspect` shows it.
  virtual std::string ExplainNextVariable() const { return "chosen by a DeviceSetter"; }
};

// Puts ops on `worker`, and each new variable on the candidate to which it has given the fewest
// elements so far, the first of them on a tie.
class LeastLoadedDeviceSetter final : public DeviceSetter {
 public:
  LeastLoadedDeviceSetter(DeviceName worker, DeviceList candidates,
                          std::source_location location = std::source_location::current());

  DeviceName PlaceOp() override { return worker_; }
  DeviceName PlaceVariable(std::string_view name, const TensorType& type) override;
  std::string ExplainNextVariable() const override;

 private:
  DeviceName worker_;
  DeviceList candidates_;
  std::vector<int64_t> loads_;
};

// The innermost one decides. Outside any, everything is on cpu:0.
class [[nodiscard]] DeviceScope : internal::Scope {
 public:
  [[nodiscard]] explicit DeviceScope(DeviceName device);
  [[nodiscard]] explicit DeviceScope(
      std::string_view device, std::source_location location = std::source_location::current());
  // `setter` must outlive the scope.
  [[nodiscard]] explicit DeviceScope(DeviceSetter& setter);
};

// A run that needs a node built in this scope also runs `operations`.
class [[nodiscard]] ControlDependencies : internal::Scope {
 public:
  [[nodiscard]] explicit ControlDependencies(
      const std::vector<Operation>& operations,
      std::source_location location = std::source_location::current());
};

}  // namespace belfry

#endif  // BELFRY_GRAPH_SCOPES_H_
