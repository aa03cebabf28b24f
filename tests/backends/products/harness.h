// Runs product kernels under hostile conditions, and computes what they should give.
#ifndef BELFRY_TESTS_BACKENDS_PRODUCTS_HARNESS_H_
#define BELFRY_TESTS_BACKENDS_PRODUCTS_HARNESS_H_

#include <cstdint>
#include <vector>

#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/kernel.h"

namespace belfry::internal::cpu {

// Seeded operands, uniform in [-1, 1], and their product by plain loops in double.
struct Problem {
  std::vector<float> first;
  std::vector<float> second;
  std::vector<double> expected;
};

Problem MakeProblem(ConvPass pass, const ConvGeometry& conv);
Problem MakeProblem(const MatMulGeometry& product);

struct Outcome {
  std::vector<float> values;
  int64_t allocations = 0;  // By operator new, while the kernel and its packers ran.
};

// Runs a new kernel and its packers. Scratch and outputs start as NaN, and every buffer ends at an
// unreadable page and follows a band of NaN. Operands of odd sizes are therefore unaligned, and
// `shift` floats more of NaN after them misalign the others. Throws if a band has changed.
Outcome RunGuarded(Kernel& kernel, const Problem& problem, int threads, int shift = 0);

// The largest error as a share of the expected values' root mean square; infinite for a NaN.
double RelativeError(const std::vector<float>& values, const Problem& problem);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_TESTS_BACKENDS_PRODUCTS_HARNESS_H_
