// Building one function of a model's inputs once for each device.
#ifndef BELFRY_TRAINERS_TOWER_H_
#define BELFRY_TRAINERS_TOWER_H_

#include <concepts>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/graph/builder.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/tower_context.h"

namespace belfry {

// The first axis is the batch, which is split over the towers, so it is usually kAny.
struct InputSpec {
  std::string name;
  DType dtype = kF32;
  Shape shape;
};
using InputSpecs = std::vector<InputSpec>;

class TowerInputs {
 public:
  // An index that remembers the caller's line.
  struct Name {
    template <std::convertible_to<std::string_view> Text>
    Name(const Text& name, Location caller = Location::current()) : text(name), location(caller) {}

    std::string_view text;
    Location location;
  };

  // Adds a placeholder for each spec to the current graph.
  explicit TowerInputs(InputSpecs specs, Location location = Location::current());

  Output operator[](Name name) const;
  // In the order of the specs.
  const std::vector<Output>& all() const { return placeholders_; }

 private:
  InputSpecs specs_;
  std::vector<Output> placeholders_;
};

// What one call of a tower function built.
struct TowerHandle {
  std::string name;
  bool is_training = true;
  std::vector<Output> inputs;
  std::vector<Output> costs;  // What the function returned.
  std::vector<Summary> summaries;
  std::vector<LayerUpdate> updates;

  // By its name within the tower: "gen/conv0/output", or what Named() gave it.
  absl::StatusOr<Output> Find(std::string_view tensor) const;

  const internal::GraphData* graph = nullptr;
};

class TowerFunc {
 public:
  using Function = std::function<std::vector<Output>(const TowerInputs&)>;

  TowerFunc(InputSpecs inputs, Function function);

  // Builds a tower in the current graph and device scope. The handle lives as long as this object.
  const TowerHandle& operator()(const TowerOptions& options,
                                Location location = Location::current());

  const InputSpecs& inputs() const { return inputs_; }
  const std::deque<TowerHandle>& towers() const { return towers_; }

 private:
  InputSpecs inputs_;
  Function function_;
  std::deque<TowerHandle> towers_;
};

enum class Replication {
  kShared,  // One set of variables, each on the device that was least loaded.
  kCopied,  // Each tower has the trainable variables on its own device.
};

struct TowerSetOptions {
  std::string prefix = "tower";
  bool training = true;
  Replication replication = Replication::kShared;
  int64_t batch_size = 0;  // Of all towers together, if it is known.
};

// Builds <prefix>0, <prefix>1, ... by position in `devices`. Only the first tower that `function`
// ever builds creates variables.
std::vector<TowerHandle> BuildOnTowers(TowerFunc& function, const DeviceList& devices,
                                       const TowerSetOptions& options = {},
                                       Location location = Location::current());

// The same, with a setter that places each tower's ops and variables.
std::vector<TowerHandle> BuildOnTowers(TowerFunc& function, std::span<DeviceSetter* const> setters,
                                       const TowerSetOptions& options, Location location);
template <std::derived_from<DeviceSetter> Setter>
std::vector<TowerHandle> BuildOnTowers(TowerFunc& function, std::vector<Setter>& setters,
                                       const TowerSetOptions& options = {},
                                       Location location = Location::current()) {
  std::vector<DeviceSetter*> pointers;
  for (Setter& setter : setters) pointers.push_back(&setter);
  return BuildOnTowers(function, pointers, options, location);
}

// Each tower's cost of that number.
std::vector<Output> CostsOf(const std::vector<TowerHandle>& towers, size_t index = 0,
                            Location location = Location::current());
// Their mean as our trainers take it: each counts by its share of the batch, or by its weight.
Output AverageCosts(const std::vector<TowerHandle>& towers, size_t index = 0,
                    Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_TRAINERS_TOWER_H_
