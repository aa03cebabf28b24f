// A fused loop with the element type of each operand, and its formulas on the host.
#ifndef BELFRY_BACKENDS_GPU_TYPED_LOOP_H_
#define BELFRY_BACKENDS_GPU_TYPED_LOOP_H_

#include <vector>

#include "belfry/backends/gpu/device/reductions.h"
#include "belfry/backends/gpu/slot.h"
#include "belfry/runtime/device/loop_program.h"

namespace belfry::internal::device {

template <typename Real>
struct Formulas {
  static Real K(double x) { return static_cast<Real>(x); }

  static Real Apply(Elementwise op, Real a, Real b, Real c) {
    switch (op) {
#define BELFRY_CASE(name, inputs, integers, formula)               \
  case Elementwise::k##name:                                       \
    if constexpr ((integers) || !kIsInteger<Real>) return formula; \
    break;
      BELFRY_ELEMENTWISE_OPS(
          BELFRY_CASE)  // NOLINT(misc-redundant-expression): b == b tests for NaN.
#undef BELFRY_CASE
    }
    return 0;
  }
};

}  // namespace belfry::internal::device

namespace belfry::internal::gpu {

inline constexpr std::string_view kFormulas[] = {
#define BELFRY_TEXT(name, inputs, integers, formula) #formula,
    BELFRY_ELEMENTWISE_OPS(BELFRY_TEXT)
#undef BELFRY_TEXT
};

// Its operands are the inputs and then the results.
struct TypedLoop {
  LoopProgram program;
  std::vector<Element> inputs;
  std::vector<Element> results;

  // What it computes in: kF32, kF64, or kI64 for WideInteger.
  Element real() const;
  // Of the operands that have an element for each of the loop's.
  Element narrowest() const;
  bool IsWhole(int input) const {
    return program.inputs[input].num_elements() == program.shape.num_elements();
  }
};

// Calls `visit` with a zero of what a loop's real() stands for.
template <typename Visitor>
auto VisitLoopReal(Element real, Visitor visit) {
  if (real == Element::kF32) return visit(float{});
  return real == Element::kF64 ? visit(double{}) : visit(device::WideInteger{});
}
inline int64_t SizeOfLoopReal(Element real) {
  return VisitLoopReal(real, [](auto zero) { return int64_t{sizeof(zero)}; });
}

device::Statistic StatisticOf(const LoopProgram::Result& result);

// Adds an axis outside those that it has, or lengthens the outermost.
void AddOuterAxis(device::Strided& strided, int64_t size, int64_t stride);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_TYPED_LOOP_H_
