// A loop, usually an optimizer's, that computes the short gradients among its inputs itself.
#ifndef BELFRY_BACKENDS_CPU_GRADIENT_LOOP_KERNEL_H_
#define BELFRY_BACKENDS_CPU_GRADIENT_LOOP_KERNEL_H_

#include <memory>

#include "belfry/runtime/device/kernel.h"
#include "belfry/runtime/device/loop_program.h"

namespace belfry::internal::cpu {

// It gives the bits of the products' own kernels, followed by the plain loop.
std::unique_ptr<Kernel> MakeGradientLoopKernel(const LoopProgram& program, int threads);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_GRADIENT_LOOP_KERNEL_H_
