#include "belfry/graph/variables.h"

#include "absl/strings/strip.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/tower_context.h"
#include "belfry/graph/variables_internal.h"

namespace belfry {
namespace {

using internal::BuildState;
using internal::CurrentGraph;
using internal::CurrentState;
using internal::Fail;
using internal::Quoted;
using Sharing = BuildState::Sharing;

[[noreturn]] void FailOnMissing(const std::string& name, bool in_sharing_tower) {
  std::vector<std::string> names;
  for (const internal::VariableInfo& known : CurrentGraph().variables())
    names.push_back(known.name);
  Fail("variable ", Quoted(name), " does not exist, ",
       in_sharing_tower ? "and this tower shares the variables of the first: every tower must ask "
                          "for the same ones."
                        : "but its scope asks for reuse. Create it first, or open the scope with "
                          "Reuse::kOnReentry.",
       names.empty() ? "" : " The nearest is " + Quoted(internal::Nearest(name, names)) + ".");
}

Variable Create(std::string name, TensorType type, const VariableOptions& options) {
  const BuildState& state = CurrentState();
  internal::VariableInfo info{
      .name = std::move(name), .type = std::move(type), .role = options.role};
  // A bad shape is refused below, and must not reach an initializer or count as load.
  if (info.type.shape.Check().ok() && info.type.shape.is_known()) {
    if (options.initializer) info.initial = options.initializer(info.type.shape);
    info.placement =
        state.setter != nullptr ? state.setter->ExplainNextVariable() : "the device of its scope";
    info.device =
        state.setter != nullptr ? state.setter->PlaceVariable(info.name, info.type) : state.device;
  }
  return internal::CreateVariable(std::move(info));
}

Output ReadThrough(const BuildState::Getters& getters, const Variable& variable) {
  Output value = variable.Read();
  internal::StateGuard inner;
  inner->getters.clear();  // A getter may ask for variables of its own.
  inner->applied_getters.clear();
  for (const auto* getter : getters) {
    {
      const internal::SourceGuard users_code;
      value = (*getter)(variable.primary(), value);
    }
    if (!value) Fail("a custom getter returned nothing for ", Quoted(variable.name()));
    inner->applied_getters.push_back(getter);
  }
  return value;
}

}  // namespace

VariableScope::VariableScope(std::string_view name, Reuse reuse, Location location) {
  const CallSite site(location);
  if (!name.empty()) {
    absl::StrAppend(&state().variable_scope, name, "/");
    absl::StrAppend(&state().name_scope, name, "/");
  }
  const bool reentered = CurrentGraph().CountUse("scope " + state().variable_scope) > 0;
  if (reuse == Reuse::kYes || (reuse == Reuse::kOnReentry && reentered)) {
    state().sharing = Sharing::kReuse;
  } else if (reuse == Reuse::kIfExists) {
    state().sharing = Sharing::kEither;
  }
  if (state().scope_watcher != nullptr) (*state().scope_watcher)(state());
}

Variable GetVariable(std::string_view name, const Shape& shape, const VariableOptions& options,
                     Location location) {
  const CallSite site(location);
  const BuildState& state = CurrentState();
  const TowerContext* tower = state.tower_context;
  const bool in_sharing_tower = tower != nullptr && tower->variables() != TowerVariables::kCreate;
  const bool trainable = options.role == VariableRole::kTrainable;
  std::string full_name = absl::StrCat(state.variable_scope, name);
  TensorType type{options.dtype, shape};

  const int id = CurrentGraph().FindVariable(full_name);
  if (id < 0) {
    if (state.sharing == Sharing::kReuse || (in_sharing_tower && trainable)) {
      FailOnMissing(full_name, in_sharing_tower);
    }
    return Create(std::move(full_name), std::move(type), options);
  }

  const Variable found(&CurrentGraph(), id);
  if (state.sharing == Sharing::kCreate && !in_sharing_tower) {
    Fail("variable ", Quoted(full_name), " already exists; it was created at ",
         found.info().source.ToString(),
         ". Give this layer another name, or open its scope with Reuse::kYes.");
  }
  if (found.type() != type) {
    Fail("variable ", Quoted(full_name), " is reused as ", type, ", but was created as ",
         found.type(), " at ", found.info().source.ToString());
  }
  return internal::TowersOwn(found);
}

Output GetWeight(std::string_view name, const Shape& shape, const VariableOptions& options,
                 Location location) {
  const CallSite site(location);
  return ReadThrough(CurrentState().getters, GetVariable(name, shape, options));
}

RemapVariables::RemapVariables(Getter getter) : getter_(std::move(getter)) {
  state().getters.push_back(&getter_);
}

bool IsInScope(std::string_view name, std::string_view scope) {
  scope = absl::StripSuffix(scope, "/");
  return scope.empty() || (absl::ConsumePrefix(&name, scope) && (name.empty() || name[0] == '/'));
}

namespace internal {

Variable CreateVariable(VariableInfo info) {
  info.source = CurrentSource();
  const absl::StatusOr<int> id = CurrentGraph().AddVariable(std::move(info));
  if (!id.ok()) throw GraphError(std::string(id.status().message()));
  return {&CurrentGraph(), *id};
}

Output CompanionWeight(const Variable& variable) {
  return ReadThrough(CurrentState().applied_getters, TowersOwn(variable));
}

Variable TowersOwn(const Variable& variable) {
  const BuildState& state = CurrentState();
  const TowerContext* tower = state.tower_context;
  if (tower == nullptr || tower->variables() != TowerVariables::kCopy ||
      variable.role() != VariableRole::kTrainable) {
    return variable;
  }
  std::string name = absl::StrCat("replica", tower->index(), "/", variable.name());
  if (const int id = CurrentGraph().FindVariable(name); id >= 0) return {&CurrentGraph(), id};
  return CreateVariable({
      .name = std::move(name),
      .type = variable.type(),
      .device = state.setter != nullptr ? state.setter->PlaceOp() : state.device,
      .replica_of = variable.id(),
      .placement = absl::StrCat("tower ", tower->index(), "'s copy"),
  });
}

}  // namespace internal
}  // namespace belfry
