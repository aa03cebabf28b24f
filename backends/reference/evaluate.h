// Computing nodes and composites' bodies on tensors, by the reference kernels.
#ifndef BELFRY_BACKENDS_REFERENCE_EVALUATE_H_
#define BELFRY_BACKENDS_REFERENCE_EVALUATE_H_

#include <string_view>
#include <vector>

#include "belfry/ops/composite.h"

namespace belfry::internal::reference {

absl::StatusOr<Tensor> RunKernel(std::string_view op, const std::vector<Tensor>& inputs,
                                 const Attrs& attrs, const TensorType& type);

// Of a node that has a kernel or a body. `type` is what its shape rule gives for the inputs.
absl::StatusOr<Tensor> Compute(const Node& node, const std::vector<Tensor>& inputs,
                               const TensorType& type);

// The values of the body's nodes `wanted`, given inputs of the types that it was built for.
absl::StatusOr<std::vector<Tensor>> ComputeBody(const Expansion& body, std::vector<Tensor> inputs,
                                                const std::vector<int>& wanted);

}  // namespace belfry::internal::reference

#endif  // BELFRY_BACKENDS_REFERENCE_EVALUATE_H_
