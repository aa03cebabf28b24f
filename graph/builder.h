// Adding nodes to the current graph, and the ops that the graph itself knows.
// Every builder function throws GraphError, at the user's line, on bad arguments.
#ifndef BELFRY_GRAPH_BUILDER_H_
#define BELFRY_GRAPH_BUILDER_H_

#include <concepts>
#include <functional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/base/tensor.h"
#include "belfry/graph/graph.h"
#include "belfry/graph/op_def.h"

namespace belfry {

using Location = std::source_location;

// An op's argument. The conversion records the caller's line, which even an operator cannot take
// as a default argument.
class Input : public Output {
 public:
  Input(const Output& value, Location location = Location::current())
      : Output(value), location_(location) {}
  Input(const Variable& variable, Location location = Location::current())
      : Input(variable.Read(location), location) {}

  Location location() const { return location_; }

 private:
  Location location_;
};

// Blames the nodes and errors of a function made of several ops on the line that called it. The
// outermost one counts.
class [[nodiscard]] CallSite {
 public:
  [[nodiscard]] explicit CallSite(Location location);
  [[nodiscard]] explicit CallSite(const Input& input) : CallSite(input.location()) {}
  ~CallSite();
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;

 private:
  std::string_view outer_file_;
  int outer_line_;
};

// A function of one tensor, as a value.
using Layer = std::function<Output(Input)>;

// x | Conv2D("conv", 64) | Relu | my_layer
template <std::invocable<Input> Function>
Output operator|(Input x, Function&& layer) {
  return std::forward<Function>(layer)(x);
}

// A node of any op, a user's own included.
Output AddOp(const OpDef& op, const std::vector<Output>& inputs, Attrs attrs = {},
             Location location = Location::current());

// A value that each run must feed.
Output Placeholder(std::string_view name, DType dtype, const Shape& shape,
                   Location location = Location::current());

// Stored in the graph, so keep it small.
Output Constant(const Tensor& value, Location location = Location::current());
Output Constant(double value, DType dtype = kF32, Location location = Location::current());

namespace internal {
Output IntegerConstant(int64_t value, DType dtype, Location location);
}  // namespace internal

// Keeps all 64 bits in an i64.
template <std::signed_integral Integer>
Output Constant(Integer value, DType dtype = kF32, Location location = Location::current()) {
  return internal::IntegerConstant(value, dtype, location);
}

// `x` under a name of its own, by which it can be found, fetched and fed. Costs nothing.
Output Identity(Input x, std::string_view name = {});
Layer Named(std::string name);

// Running the result runs all of `operations`.
Operation Group(const std::vector<Operation>& operations, std::string_view name = {},
                Location location = Location::current());

// Later reads see `value`; earlier ones keep what they read. Assigning to a trainable variable also
// runs the updates of the layers that `value` comes from, unless a trainer or the caller built
// them.
Operation Assign(const Variable& variable, Input value);

}  // namespace belfry

#endif  // BELFRY_GRAPH_BUILDER_H_
