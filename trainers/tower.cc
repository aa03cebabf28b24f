#include "belfry/trainers/tower.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/graph_data.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/variable_patterns.h"

namespace belfry {

using internal::Fail;
using internal::Quoted;

TowerInputs::TowerInputs(InputSpecs specs, Location location) : specs_(std::move(specs)) {
  const CallSite site(location);
  for (const InputSpec& spec : specs_) {
    if (spec.name.empty()) Fail("an input needs a name");
    if (std::ranges::count(specs_, spec.name, &InputSpec::name) > 1) {
      Fail("two inputs are called ", Quoted(spec.name));
    }
    placeholders_.push_back(Placeholder(spec.name, spec.dtype, spec.shape));
  }
}

Output TowerInputs::operator[](Name name) const {
  const auto found = std::ranges::find(specs_, name.text, &InputSpec::name);
  if (found != specs_.end()) return placeholders_[found - specs_.begin()];
  const CallSite site(name.location);
  const auto quote = [](std::string* out, const InputSpec& spec) { *out += Quoted(spec.name); };
  Fail("there is no input ", Quoted(name.text), "; the model has ",
       specs_.empty() ? "none" : absl::StrJoin(specs_, ", ", quote));
}

absl::StatusOr<Output> TowerHandle::Find(std::string_view tensor) const {
  const std::string prefix = name.empty() ? "" : name + "/";
  const int id = graph->FindNode(absl::StrCat(prefix, tensor));
  if (id >= 0 && graph->node(id).has_value()) return Output(graph, id);
  std::vector<std::string> names;
  for (const internal::Node& node : graph->nodes()) {
    std::string_view within = node.name;
    if (absl::ConsumePrefix(&within, prefix) && node.has_value()) names.emplace_back(within);
  }
  return absl::NotFoundError(absl::StrCat("the tower ", Quoted(name), " has no tensor ",
                                          Quoted(tensor), "; the nearest is ",
                                          Quoted(internal::Nearest(tensor, names))));
}

TowerFunc::TowerFunc(InputSpecs inputs, Function function)
    : inputs_(std::move(inputs)), function_(std::move(function)) {}

const TowerHandle& TowerFunc::operator()(const TowerOptions& options, Location location) {
  const CallSite site(location);
  if (!function_) Fail("a TowerFunc needs a function");
  TowerContext context(options);
  const TowerInputs in(inputs_);
  std::vector<Output> costs;
  {
    const internal::SourceGuard users_code;
    costs = function_(in);
  }
  return towers_.emplace_back(options.name, options.training, in.all(), std::move(costs),
                              context.summaries(), context.updates(), &internal::CurrentGraph());
}

std::vector<TowerHandle> BuildOnTowers(TowerFunc& function, const DeviceList& devices,
                                       const TowerSetOptions& options, Location location) {
  const bool copied = options.replication == Replication::kCopied;
  std::vector<LeastLoadedDeviceSetter> setters;
  for (const DeviceName& device : devices) {
    setters.emplace_back(device, copied ? DeviceList{device} : devices, location);
  }
  return BuildOnTowers(function, setters, options, location);
}

std::vector<TowerHandle> BuildOnTowers(TowerFunc& function, std::span<DeviceSetter* const> setters,
                                       const TowerSetOptions& options, Location location) {
  const CallSite site(location);
  if (setters.empty()) Fail("towers need at least one device");
  const bool copied = options.replication == Replication::kCopied;
  const int count = static_cast<int>(setters.size());
  std::vector<TowerHandle> towers;
  for (int index = 0; index < count; ++index) {
    TowerOptions tower{absl::StrCat(options.prefix, index), options.training, index, count};
    tower.batch_size = options.batch_size;
    if (!function.towers().empty()) {
      tower.variables = copied && index > 0 ? TowerVariables::kCopy : TowerVariables::kShare;
    }
    const DeviceScope placed(*setters[index]);
    towers.push_back(function(tower));
  }
  if (options.training) internal::RequirePatternsMatched();
  return towers;
}

std::vector<Output> CostsOf(const std::vector<TowerHandle>& towers, size_t index,
                            Location location) {
  const CallSite site(location);
  if (towers.empty()) Fail("there are no towers");
  std::vector<Output> costs;
  for (const TowerHandle& tower : towers) {
    if (index >= tower.costs.size() || !tower.costs[index]) {
      Fail("the tower ", Quoted(tower.name), " has no cost number ", index);
    }
    costs.push_back(tower.costs[index]);
  }
  return costs;
}

}  // namespace belfry
