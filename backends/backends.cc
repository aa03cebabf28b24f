#include "belfry/backends/backends.h"

#include "belfry/backends/cpu/cpu_backend.h"
#include "belfry/backends/reference/kernels.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/ops/registry.h"

namespace belfry {

Session NewSession(Graph graph, const SessionOptions& options) {
  return {std::move(graph), internal::cpu::NewBackend(options.threads_per_device), options};
}

absl::Status RegisterOp(const OpDef& op, HostKernel kernel) {
  if (op.name.empty() || !op.infer || !kernel || op.inputs < OpDef::kVariadic ||
      (op.kind != OpKind::kPure && op.kind != OpKind::kChecked)) {
    return Invalid("the op ", internal::Quoted(op.name),
                   " needs a name, a shape rule and a kernel, and must be kPure or kChecked");
  }
  BELFRY_RETURN_IF_ERROR(internal::AddToAllOps(op));
  internal::reference::AddKernel(op.name, std::move(kernel));
  return absl::OkStatus();
}

}  // namespace belfry
