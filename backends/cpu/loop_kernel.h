// Runs a LoopProgram on the CPU, a block of elements at a time, so that the values between its ops
// stay in the first cache.
#ifndef BELFRY_BACKENDS_CPU_LOOP_KERNEL_H_
#define BELFRY_BACKENDS_CPU_LOOP_KERNEL_H_

#include <memory>

#include "belfry/runtime/device/kernel.h"
#include "belfry/runtime/device/loop_program.h"

namespace belfry::internal::cpu {

std::unique_ptr<Kernel> MakeLoopKernel(const LoopProgram& program, int threads);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_LOOP_KERNEL_H_
