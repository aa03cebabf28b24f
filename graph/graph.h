// A static graph of ops and variables, and handles to its parts.
//
// The execution rule: a run executes the ancestors of its fetches and targets, through data and
// control edges, as if one at a time in creation order. Only reads and updates touch variables,
// and a read yields an immutable value.
#ifndef BELFRY_GRAPH_GRAPH_H_
#define BELFRY_GRAPH_GRAPH_H_

#include <memory>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/device_name.h"
#include "belfry/base/shape.h"

namespace belfry {
namespace internal {
class GraphData;
struct Node;
struct VariableInfo;
}  // namespace internal

// The one exception that building throws. Its message opens with the user's file and line. The
// graph stays valid.
class GraphError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A node, as the target of a run or as a control dependency. Handles are cheap values, valid as
// long as their graph. A default-constructed one is empty, and asking about it throws GraphError.
class Operation {
 public:
  Operation() = default;
  Operation(const internal::GraphData* graph, int id) : graph_(graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  const std::string& name() const;
  const std::string& op() const;
  const DeviceName& device() const;
  // The position in creation order.
  int id() const { return id_; }

  friend bool operator==(const Operation&, const Operation&) = default;

  // For Belfry's own use.
  const internal::GraphData* graph() const { return graph_; }
  const internal::Node& node() const;

 private:
  const internal::GraphData* graph_ = nullptr;
  int id_ = -1;
};

// A node that has a value.
class Output : public Operation {
 public:
  using Operation::Operation;

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return shape().rank(); }
};

enum class VariableRole {
  kTrainable,
  kModelState,    // Part of the model, but not trained: moving statistics.
  kTrainerState,  // Needed only to go on training: optimizer slots, counters.
};

// State that lives in a session. Using a variable as an op's input emits a read.
class Variable {
 public:
  Variable() = default;
  Variable(const internal::GraphData* graph, int id) : graph_(graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  const std::string& name() const;
  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  const DeviceName& device() const;
  VariableRole role() const;
  // The variable that this one is a tower's copy of, or else itself. Checkpoints hold no copies.
  Variable primary() const;
  int id() const { return id_; }

  // The value at this point of the creation order.
  Output Read(std::source_location location = std::source_location::current()) const;

  friend bool operator==(const Variable&, const Variable&) = default;

  // For Belfry's own use.
  const internal::GraphData* graph() const { return graph_; }
  const internal::VariableInfo& info() const;

 private:
  const internal::GraphData* graph_ = nullptr;
  int id_ = -1;
};

// Append-only. Copies refer to the same graph. Not thread-safe while it is being built.
class Graph {
 public:
  Graph();

  int num_nodes() const;
  // In creation order.
  std::vector<Operation> operations() const;
  std::vector<Variable> variables() const;

  // An unknown name is an error that suggests the nearest one.
  absl::StatusOr<Operation> FindOperation(std::string_view name) const;
  absl::StatusOr<Output> FindOutput(std::string_view name) const;
  absl::StatusOr<Variable> FindVariable(std::string_view name) const;

  // For Belfry's own use.
  internal::GraphData& data() const { return *data_; }

 private:
  std::shared_ptr<internal::GraphData> data_;
};

// A table of the model's variables with their shapes and devices, and a line of totals.
std::string DescribeVariables(const Graph& graph);

}  // namespace belfry

#endif  // BELFRY_GRAPH_GRAPH_H_
