#include "belfry/onnx/operators.h"

#include <map>
#include <stdexcept>

namespace belfry::internal::importing {
namespace {

const std::map<std::string_view, Operator>& Table() {
  static const auto* const table = [] {
    auto* all = new std::map<std::string_view, Operator>();
    for (const auto family :
         {ArithmeticOperators, ActivationOperators, ShapeOperators, SlicingOperators,
          IndexOperators, ReductionOperators, ProductOperators, AttentionOperators, NormOperators,
          LossOperators, ConvolutionOperators, PoolingOperators, ResizeOperators,
          RecurrentOperators, ControlOperators}) {
      for (const Operator& each : family()) all->emplace(each.name, each);
    }
    return all;
  }();
  return *table;
}

}  // namespace

const Operator* FindOperator(std::string_view name) {
  const auto found = Table().find(name);
  return found != Table().end() ? &found->second : nullptr;
}

const Operator& OperatorFor(Elementwise op) {
  for (const auto& [name, each] : Table()) {
    if (each.same_as == op) return each;
  }
  throw std::logic_error(absl::StrCat("no operator of ONNX is the same as ", InfoOf(op).name));
}

}  // namespace belfry::internal::importing
