// What a profile says of a plan's step.
#ifndef BELFRY_RUNTIME_STEP_SUMMARY_H_
#define BELFRY_RUNTIME_STEP_SUMMARY_H_

#include <string>

#include "belfry/runtime/plan.h"

namespace belfry::internal {

// As in "MatMul [64, 100] [100, 256]" or "Add+Relu [64, 256]".
std::string DescribeStep(const Step& step);

// Before its inputs are packed.
double CountFlops(const Plan& plan, const Step& step);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_STEP_SUMMARY_H_
