// The CPU's kernels for ops that are not loops.
#ifndef BELFRY_BACKENDS_CPU_KERNELS_H_
#define BELFRY_BACKENDS_CPU_KERNELS_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "belfry/runtime/device/device.h"
#include "belfry/runtime/device/function_kernel.h"

namespace belfry::internal::cpu {

using KernelOr = absl::StatusOr<std::unique_ptr<Kernel>>;

// A tuned kernel if there is one, and otherwise the reference kernel or the user's.
KernelOr MakeKernel(const OpSpec& spec, int threads);

// A factory sees no empty tensors. It returns null for dtypes that it has no kernel for.
using KernelFactory = std::function<KernelOr(const OpSpec&, int threads)>;
using KernelTable = std::map<std::string, KernelFactory, std::less<>>;
const KernelTable& TunedKernels();

// The families.
void AddAttentionKernels(KernelTable& table);
void AddBasicKernels(KernelTable& table);
void AddIndexKernels(KernelTable& table);
void AddIntegerKernels(KernelTable& table);
void AddIntegerMapKernels(KernelTable& table);
void AddLayoutKernels(KernelTable& table);
void AddPoolKernels(KernelTable& table);
void AddRowKernels(KernelTable& table);
void AddRowUpdateKernels(KernelTable& table);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_KERNELS_H_
