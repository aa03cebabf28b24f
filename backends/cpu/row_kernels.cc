// The composites that treat each row on its own: softmax, its cross-entropy, the norms and the
// cells.
#include "belfry/backends/cpu/blocks.h"
#include "belfry/backends/cpu/kernels.h"
#include "belfry/backends/cpu/row_ops.h"
#include "belfry/backends/row_problem.h"

namespace belfry::internal::cpu {
namespace {

KernelOr ByRows(RowOp op, const OpSpec& spec, int /*threads*/) {
  return KernelOf([function = RowFunctionFor(op), problem = RowProblem(spec),
                   inputs = spec.inputs](const KernelArgs& args) {
    constexpr int64_t kPasses = 4;
    ForEachBlock(*args.pool, problem.rows, 1, kPasses * inputs[0].shape[-1], 1,
                 [&](const Block& block) {
                   Row row = {.size = problem.size,
                              .flag = problem.flag,
                              .epsilon = static_cast<float>(problem.epsilon)};
                   for (int64_t index = block.row; index < block.row + block.rows; ++index) {
                     for (int i = 0; i < std::ssize(inputs); ++i)
                       row.in[i] = args.input(i) + index * inputs[i].shape[-1];
                     for (int i = 0; i < std::ssize(problem.results); ++i)
                       row.out[i] = args.output(i) + index * problem.results[i].shape[-1];
                     function(row);
                   }
                 });
    return absl::OkStatus();
  });
}

}  // namespace

void AddRowKernels(KernelTable& table) {
  table["belfry.Softmax"] = std::bind_front(ByRows, RowOp::kSoftmax);
  table["belfry.SoftmaxGrad"] = std::bind_front(ByRows, RowOp::kSoftmaxGrad);
  table["belfry.CrossEntropy"] = std::bind_front(ByRows, RowOp::kCrossEntropy);
  table["belfry.CrossEntropyGrad"] = std::bind_front(ByRows, RowOp::kCrossEntropyGrad);
  table["belfry.Standardize"] = std::bind_front(ByRows, RowOp::kStandardize);
  table["belfry.StandardizeGrad"] = std::bind_front(ByRows, RowOp::kStandardizeGrad);
  table["belfry.LstmCell"] = std::bind_front(ByRows, RowOp::kLstmCell);
  table["belfry.LstmCellGrad"] = std::bind_front(ByRows, RowOp::kLstmCellGrad);
  table["belfry.GruCell"] = std::bind_front(ByRows, RowOp::kGruCell);
  table["belfry.GruCellGrad"] = std::bind_front(ByRows, RowOp::kGruCellGrad);
}

}  // namespace belfry::internal::cpu
