#include "belfry/graph/graph.h"

#include <map>

#include "absl/strings/str_format.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/graph_data.h"

namespace belfry {
namespace {

template <typename Named>
absl::Status NotFound(std::string_view what, std::string_view name, const Named& all) {
  std::vector<std::string> names;
  for (const auto& one : all) names.push_back(one.name);
  const std::string nearest = internal::Nearest(name, names);
  return absl::NotFoundError(
      absl::StrCat("the graph has no ", what, " ", internal::Quoted(name),
                   nearest.empty() ? "" : "; the nearest is " + internal::Quoted(nearest)));
}

}  // namespace

const internal::Node& Operation::node() const {
  if (graph_ == nullptr) internal::Fail("an Output or Operation is empty: nothing was put in it");
  return graph_->node(id_);
}
const std::string& Operation::name() const { return node().name; }
const std::string& Operation::op() const { return node().op->name; }
const DeviceName& Operation::device() const { return node().device; }
const TensorType& Output::type() const { return node().type; }

const internal::VariableInfo& Variable::info() const {
  if (graph_ == nullptr) internal::Fail("a Variable is empty: nothing was put in it");
  return graph_->variable(id_);
}
const std::string& Variable::name() const { return info().name; }
const TensorType& Variable::type() const { return info().type; }
const DeviceName& Variable::device() const { return info().device; }
VariableRole Variable::role() const { return info().role; }
Variable Variable::primary() const {
  return info().replica_of < 0 ? *this : Variable(graph_, info().replica_of);
}

Graph::Graph() : data_(std::make_shared<internal::GraphData>()) {}

int Graph::num_nodes() const { return data_->num_nodes(); }

std::vector<Operation> Graph::operations() const {
  std::vector<Operation> all;
  for (int id = 0; id < num_nodes(); ++id) all.emplace_back(data_.get(), id);
  return all;
}

std::vector<Variable> Graph::variables() const {
  std::vector<Variable> all;
  for (int id = 0; id < data_->num_variables(); ++id) all.emplace_back(data_.get(), id);
  return all;
}

absl::StatusOr<Operation> Graph::FindOperation(std::string_view name) const {
  if (const int id = data_->FindNode(name); id >= 0) return Operation(data_.get(), id);
  return NotFound("node", name, data_->nodes());
}

absl::StatusOr<Output> Graph::FindOutput(std::string_view name) const {
  BELFRY_ASSIGN_OR_RETURN(const Operation found, FindOperation(name));
  if (!found.node().has_value()) return Invalid(found.node().Describe(), " has no value");
  return Output(data_.get(), found.id());
}

absl::StatusOr<Variable> Graph::FindVariable(std::string_view name) const {
  if (const int id = data_->FindVariable(name); id >= 0) return Variable(data_.get(), id);
  return NotFound("variable", name, data_->variables());
}

std::string DescribeVariables(const Graph& graph) {
  std::vector<std::vector<std::string>> rows = {{"Variable", "Shape", "Elements", "Device"}};
  int64_t elements = 0;
  int64_t bytes = 0;
  int trainable = 0;
  for (const Variable& variable : graph.variables()) {
    if (variable.role() == VariableRole::kTrainerState || variable.primary() != variable) continue;
    const bool trained = variable.role() == VariableRole::kTrainable;
    rows.push_back({variable.name(), variable.shape().ToString(),
                    absl::StrCat(variable.shape().num_elements()), variable.device().ToString(),
                    trained ? "" : "not trained"});
    if (!trained) continue;
    ++trainable;
    elements += variable.shape().num_elements();
    bytes += variable.type().bytes();
  }
  return absl::StrFormat("%s\n%d trainable variables hold %d elements (%.1f MiB).",
                         internal::FormatTable(rows), trainable, elements, bytes / 1048576.0);
}

}  // namespace belfry
