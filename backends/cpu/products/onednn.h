// Products computed by oneDNN. Their Run() allocates, inside the library.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_ONEDNN_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_ONEDNN_H_

#include <memory>

#include "absl/status/statusor.h"
#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/kernel.h"

namespace belfry::internal::cpu {

// As it has for some kernels that are larger than the image. They are hundreds of times slower.
bool OneDnnHasOnlyPlainLoops(ConvPass pass, const ConvGeometry& conv);

enum class BFloat16Unit { kNone, kVector, kMatrix };  // AVX512-BF16, or AMX as well.
BFloat16Unit FindBFloat16Unit();

// False also where ONEDNN_MAX_CPU_ISA rules it out.
bool MayUseAvx512();

// With Storage::kBFloat16 the kernel asks for both of its operands to be packed.
absl::StatusOr<std::unique_ptr<Kernel>> MakeOneDnnConv(ConvPass pass, const ConvGeometry& conv,
                                                       int threads,
                                                       Storage storage = Storage::kF32);
absl::StatusOr<std::unique_ptr<Kernel>> MakeOneDnnMatMul(const MatMulGeometry& product, int threads,
                                                         Storage storage = Storage::kF32);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_ONEDNN_H_
