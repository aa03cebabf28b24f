// Takes the place of backends/cpu/products/onednn.cc in the programs of the GPU check, which must
// be small and run where oneDNN is not.
#include "belfry/backends/cpu/products/onednn.h"

namespace belfry::internal::cpu {
namespace {

absl::Status LeftOut() { return absl::UnimplementedError("this program was built without oneDNN"); }

}  // namespace

BFloat16Unit FindBFloat16Unit() { return BFloat16Unit::kNone; }

bool MayUseAvx512() { return true; }

bool OneDnnHasOnlyPlainLoops(ConvPass /*pass*/, const ConvGeometry& /*conv*/) { return true; }

absl::StatusOr<std::unique_ptr<Kernel>> MakeOneDnnConv(ConvPass /*pass*/,
                                                       const ConvGeometry& /*conv*/,
                                                       int /*threads*/, Storage /*storage*/) {
  return LeftOut();
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeOneDnnMatMul(const MatMulGeometry& /*product*/,
                                                         int /*threads*/, Storage /*storage*/) {
  return LeftOut();
}

}  // namespace belfry::internal::cpu
