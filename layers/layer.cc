#include "belfry/layers/layer.h"

#include "absl/strings/strip.h"
#include "belfry/base/log.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/tower_context.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/layer_internal.h"

namespace belfry {

Layer ScopedLayer(std::string name, std::function<Output(Output)> build, Location location) {
  return [name = std::move(name), build = std::move(build), location](Input x) {
    const CallSite site(location);
    if (name.empty()) internal::Fail("a layer needs a name");
    const VariableScope scope(name);
    const Output y = Identity(build(x), "output");
    const std::string_view path = absl::StripSuffix(internal::CurrentState().variable_scope, "/");
    if (internal::CurrentGraph().CountUse(absl::StrCat("layer ", path)) == 0) {
      Log(absl::StrCat(path, ": ", x.shape(), " -> ", y.shape()));
    }
    return y;
  };
}

namespace internal {

int64_t ChannelsOf(const Output& x, int min_rank) {
  if (x.rank() < min_rank || x.shape()[-1] < 1 || !IsFloat(x.dtype())) {
    Fail("the layer ", Quoted(absl::StripSuffix(CurrentState().variable_scope, "/")),
         " needs floats with at least ", min_rank, " axes, the last of a known size, not ",
         x.type());
  }
  return x.shape()[-1];
}

bool IsTrainingTower(std::string_view layer) {
  const TowerContext* tower = TowerContext::Current();
  if (tower == nullptr) {
    Fail(layer, " must know whether this is training: build it in a tower, or set its mode");
  }
  return tower->is_training();
}

}  // namespace internal
}  // namespace belfry
