// What elementwise ops share: numbers as arguments, and broadcasting as in NumPy.
#ifndef BELFRY_OPS_ELEMENTWISE_H_
#define BELFRY_OPS_ELEMENTWISE_H_

#include <concepts>
#include <functional>
#include <initializer_list>
#include <optional>

#include "absl/status/statusor.h"
#include "belfry/graph/builder.h"

namespace belfry {

// A tensor, or a number that takes the dtype of the tensor beside it.
struct Operand {
  Operand(const Input& input) : tensor(input), location(input.location()) {}
  Operand(const Output& output, Location caller = Location::current())
      : tensor(output), location(caller) {}
  Operand(const Variable& variable, Location caller = Location::current())
      : tensor(variable.Read(caller)), location(caller) {}
  Operand(double value, Location caller = Location::current())
      : is_number(true), number(value), location(caller) {}
  template <std::signed_integral Integer>
  Operand(Integer value, Location caller = Location::current())
      : is_number(true), number(static_cast<double>(value)), integer(value), location(caller) {}

  Output tensor;
  bool is_number = false;
  double number = 0;
  std::optional<int64_t> integer;  // The same exactly, if it was given as one.
  Location location;
};

}  // namespace belfry

#endif  // BELFRY_OPS_ELEMENTWISE_H_
