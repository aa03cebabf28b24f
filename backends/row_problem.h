// What the kernels of composites that work row by row need to know, on any device.
#ifndef BELFRY_BACKENDS_ROW_PROBLEM_H_
#define BELFRY_BACKENDS_ROW_PROBLEM_H_

#include <vector>

#include "belfry/ops/composite.h"
#include "belfry/ops/op_lists.h"
#include "belfry/runtime/device/device.h"

namespace belfry::internal {

// Each operand is a matrix with the same rows.
struct RowProblem {
  explicit RowProblem(const OpSpec& spec)
      : op(BuiltIn(spec.op)),
        results(*op.composite->infer({spec.inputs, spec.attrs})),
        rows(spec.inputs[0].shape.num_elements() / spec.inputs[0].shape[-1]),
        size((spec.op.find("Cell") != spec.op.npos ? spec.inputs.back() : spec.inputs[0])
                 .shape[-1]) {
    for (const char* name : {"log", "centers"})
      flag |= spec.attrs.Find(name) != nullptr && spec.attrs.integer(name) != 0;
    if (spec.attrs.Find("epsilon") != nullptr) epsilon = spec.attrs.number("epsilon");
  }

  const OpDef& op;
  std::vector<TensorType> results;
  int64_t rows;
  int64_t size;       // Of the first input's rows, or of a cell's state.
  bool flag = false;  // The attribute "log" or "centers".
  double epsilon = 0;
};

}  // namespace belfry::internal

#endif  // BELFRY_BACKENDS_ROW_PROBLEM_H_
