// The execution rule, taken literally: one node at a time with the reference kernels, and no plan,
// devices or threads. Sessions are tested against it.
#ifndef BELFRY_BACKENDS_REFERENCE_INTERPRETER_H_
#define BELFRY_BACKENDS_REFERENCE_INTERPRETER_H_

#include <cstdint>
#include <map>
#include <vector>

#include "belfry/runtime/session.h"

namespace belfry::internal::reference {

// The members are Session's, but trust their arguments.
class Interpreter {
 public:
  explicit Interpreter(Graph graph, uint64_t seed = 0) : graph_(std::move(graph)), seed_(seed) {}

  absl::StatusOr<std::vector<Tensor>> Run(const RunRequest& request);
  absl::StatusOr<Tensor> Get(const Variable& variable);
  void Set(const Variable& variable, const Tensor& value) {
    variables_[variable.id()] = value.Clone();
  }

 private:
  using Values = std::map<int, Tensor>;

  absl::StatusOr<Tensor> Evaluate(const Node& node, const std::vector<Tensor>& inputs,
                                  int64_t run_count);

  Graph graph_;
  uint64_t seed_;
  int64_t run_count_ = 0;
  Values variables_;
};

}  // namespace belfry::internal::reference

#endif  // BELFRY_BACKENDS_REFERENCE_INTERPRETER_H_
