#include "belfry/backends/reference/evaluate.h"

#include "belfry/backends/reference/kernels.h"
#include "belfry/base/status.h"

namespace belfry::internal::reference {
namespace {

std::vector<TensorType> TypesOf(const std::vector<Tensor>& tensors) {
  std::vector<TensorType> types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

}  // namespace

absl::StatusOr<Tensor> RunKernel(std::string_view op, const std::vector<Tensor>& inputs,
                                 const Attrs& attrs, const TensorType& type) {
  BELFRY_ASSIGN_OR_RETURN(const HostKernel kernel, FindKernel(op));
  BELFRY_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(type));
  std::vector<const void*> data;
  for (const Tensor& input : inputs) data.push_back(input.bytes().data());
  BELFRY_RETURN_IF_ERROR(kernel({{TypesOf(inputs), attrs}, data, type, result.bytes().data()}));
  return result;
}

absl::StatusOr<Tensor> Compute(const Node& node, const std::vector<Tensor>& inputs,
                               const TensorType& type) {
  if (node.op->kind == OpKind::kConstant) return node.attrs.tensor("value");
  if (node.op->kind == OpKind::kView) return inputs[0].Reshaped(type.shape);
  if (!node.op->composite) return RunKernel(node.op->name, inputs, node.attrs, type);
  BELFRY_ASSIGN_OR_RETURN(const Expansion body,
                          Expand(*node.op, node.attrs, TypesOf(inputs), node.source));
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                          ComputeBody(body, inputs, {body.results[ResultOf(node.attrs)]}));
  return results[0];
}

absl::StatusOr<std::vector<Tensor>> ComputeBody(const Expansion& body, std::vector<Tensor> inputs,
                                                const std::vector<int>& wanted) {
  std::vector<Tensor> values = std::move(inputs);
  values.resize(body.graph.num_nodes());
  for (const int id : body.NodesFor(wanted)) {
    const Node& node = body.node(id);
    std::vector<Tensor> operands;
    for (const int input : node.inputs) operands.push_back(values[input]);
    BELFRY_ASSIGN_OR_RETURN(values[id], Compute(node, operands, node.type));
  }
  std::vector<Tensor> results;
  for (const int id : wanted) results.push_back(values[id]);
  return results;
}

}  // namespace belfry::internal::reference
