// A fixture that finds variables by name.
#ifndef BELFRY_TESTS_LAYERS_LAYER_TEST_H_
#define BELFRY_TESTS_LAYERS_LAYER_TEST_H_

#include <string>
#include <vector>

#include "belfry/graph/builder.h"
#include "belfry/graph/tower_context.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {

class LayerTest : public GraphTest {
 protected:
  static Output Given(Shape shape, const std::vector<float>& values) {
    return Constant(Floats(std::move(shape), values));
  }

  Variable Find(std::string_view name) const { return Must(graph.FindVariable(name)); }
  std::vector<double> Stored(std::string_view name) {
    return ValuesOf(Must(session.Get(Find(name))));
  }
  void Store(std::string_view name, const std::vector<float>& values) {
    ASSERT_OK(session.Set(Find(name), Floats(Find(name).shape(), values)));
  }

  // As in "conv/W [3, 3, 1, 4]", in creation order.
  std::vector<std::string> Variables(VariableRole role = VariableRole::kTrainable) const {
    std::vector<std::string> found;
    for (const Variable& variable : graph.variables()) {
      if (variable.role() == role)
        found.push_back(absl::StrCat(variable.name(), " ", variable.shape()));
    }
    return found;
  }

  // Builds the updates that a trainer would.
  static Operation UpdatesOf(const TowerContext& tower) {
    std::vector<Operation> updates;
    for (const LayerUpdate& update : tower.updates()) updates.push_back(update.build());
    return Group(updates);
  }
  void Run(const Operation& target) { ASSERT_OK(session.Run({.targets = {target}})); }
};

}  // namespace belfry

#endif  // BELFRY_TESTS_LAYERS_LAYER_TEST_H_
