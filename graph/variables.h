// Variables, found and shared by scope name.
#ifndef BELFRY_GRAPH_VARIABLES_H_
#define BELFRY_GRAPH_VARIABLES_H_

#include <functional>
#include <string_view>

#include "belfry/graph/builder.h"
#include "belfry/graph/initial_value.h"
#include "belfry/graph/scopes.h"

namespace belfry {

enum class Reuse {
  kInherit,    // As the enclosing scope; outside any, every variable must be new.
  kYes,        // Every variable must exist.
  kOnReentry,  // kInherit the first time that this scope is opened, kYes from then on.
  kIfExists,   // Creates those that are missing.
};

// Prefixes the names of variables and of nodes. An empty name only sets the reuse.
class [[nodiscard]] VariableScope : internal::Scope {
 public:
  [[nodiscard]] explicit VariableScope(std::string_view name, Reuse reuse = Reuse::kInherit,
                                       Location location = Location::current());
};

struct VariableOptions {
  Initializer initializer;  // Zeros by default.
  DType dtype = kF32;
  VariableRole role = VariableRole::kTrainable;
};

// Creates the variable <scope>/`name` or, under reuse, finds it. It is an error to create one
// twice, or to reuse one that is missing or has another shape.
Variable GetVariable(std::string_view name, const Shape& shape, const VariableOptions& options = {},
                     Location location = Location::current());

// What a layer sees of that variable: a read, passed through the open RemapVariables.
Output GetWeight(std::string_view name, const Shape& shape, const VariableOptions& options = {},
                 Location location = Location::current());

// A custom getter: changes what layers see, while optimizers still update the stored value. The
// outermost getter is applied first.
class [[nodiscard]] RemapVariables : internal::Scope {
 public:
  using Getter = std::function<Output(Variable variable, Output value)>;

  [[nodiscard]] explicit RemapVariables(Getter getter);

 private:
  Getter getter_;
};

// Whether `name` lies in `scope`, by whole parts: "gen" holds "gen/fc/W" but not "gen2/W".
// The empty scope holds everything.
bool IsInScope(std::string_view name, std::string_view scope);

}  // namespace belfry

#endif  // BELFRY_GRAPH_VARIABLES_H_
