// What profiles and printed plans say of a step.
#ifndef BELFRY_RUNTIME_PLAN_STEP_SUMMARY_H_
#define BELFRY_RUNTIME_PLAN_STEP_SUMMARY_H_

#include <string>

#include "belfry/runtime/plan/plan.h"

namespace belfry::internal {

// As in "MatMul" or "Loop{Add Relu}".
std::string OperationOf(const Step& step);

// As in "MatMul [64, 100] [100, 256]" or "Add+Relu [64, 256]".
std::string DescribeStep(const Step& step);

// Before its inputs are packed.
double CountFlops(const Plan& plan, const Step& step);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_STEP_SUMMARY_H_
