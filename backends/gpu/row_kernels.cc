// The composites that treat each row on its own: softmax, its cross-entropy, the norms and the
// cells.
#include <cmath>
#include <memory>

#include "belfry/backends/gpu/device/cells.h"
#include "belfry/backends/gpu/device/rows.h"
#include "belfry/backends/gpu/kernels.h"
#include "belfry/backends/reference/evaluate.h"
#include "belfry/backends/row_problem.h"
#include "belfry/base/status.h"

namespace belfry::internal::gpu {
namespace {

// Computes the body on one row at a time, as they are asked for.
class RowOracle {
 public:
  RowOracle(Expansion body, std::span<const Tensor> inputs, int64_t rows)
      : body_(std::move(body)), inputs_(inputs), rows_(rows) {}

  Estimate operator()(int result, int64_t element) {
    const int64_t width = body_.node(body_.results[result]).type.shape[-1];
    if (element / width != row_) {
      row_ = element / width;
      std::vector<Tensor> row;
      for (const Tensor& input : inputs_)
        row.push_back(input.Reshaped({rows_, input.num_elements() / rows_}).Rows(row_, 1));
      results_ = reference::ComputeBody(body_, std::move(row), body_.results);
    }
    const double value = results_.ok() ? (*results_)[result].At(element % width) : NAN;
    return {value, 0x1p-14 * (1 + std::abs(value))};
  }

 private:
  Expansion body_;
  std::span<const Tensor> inputs_;
  int64_t rows_;
  int64_t row_ = -1;
  absl::StatusOr<std::vector<Tensor>> results_;
};

absl::Status Launch(const OpSpec& spec, const RowProblem& problem, KernelCode code,
                    Sequence& sequence) {
  constexpr int64_t kWorkPerElement = 256;
  constexpr int64_t kWorkPerRow = 1 << 14;
  Expectation expectation = {.what = absl::StrCat("the kernel of ", spec.op)};
  std::vector<Slot> slots;
  std::vector<TensorType> row;
  for (const TensorType& input : spec.inputs) {
    slots.push_back(sequence.Input(static_cast<int>(slots.size()), input));
    expectation.inputs.push_back({slots.back(), -4, 4, 0x1p-4});
    row.push_back({kF32, {1, input.shape[-1]}});
  }
  for (int i = 0; i < std::ssize(problem.results); ++i) {
    slots.push_back(expectation.results.emplace_back(sequence.Output(i, problem.results[i])));
    expectation.work.push_back(kWorkPerRow + kWorkPerElement * spec.inputs[0].shape[-1]);
  }
  expectation.consult = [&op = problem.op, &attrs = spec.attrs, row, rows = problem.rows](
                            std::span<const Tensor> seeded) -> absl::StatusOr<Oracle> {
    BELFRY_ASSIGN_OR_RETURN(Expansion body, Expand(op, attrs, row));
    return RowOracle(std::move(body), seeded, rows);
  };
  sequence.Add(std::move(code), std::move(slots));
  sequence.Expect(std::move(expectation));
  return absl::OkStatus();
}

template <typename Row>
absl::Status ByRows(const OpSpec& spec, Sequence& sequence) {
  const RowProblem problem(spec);
  const uint32_t group = problem.size <= 32 * device::kWarp ? device::kWarp : device::kThreads;
  const device::ByRows<Row> body = {
      U32(problem.rows), U32(problem.size), group, {{problem.flag, problem.epsilon}}};
  const int64_t steps = (Row::kTotals + 1) * (DivideUp(problem.size, group) + device::kWarps);
  return Launch(spec, problem,
                CodeOfBlocks(body, DivideUp(problem.rows * group, device::kThreads),
                             Row::kTotals * device::kWarps * sizeof(float), steps),
                sequence);
}

template <typename Cell>
absl::Status ByElements(bool is_gradient, const OpSpec& spec, Sequence& sequence) {
  const RowProblem problem(spec);
  return Launch(spec, problem,
                CodeOfThreads(Cell{U32(problem.size), is_gradient}, problem.rows * problem.size),
                sequence);
}

}  // namespace

void AddRowKernels(KernelTable& table) {
  table["belfry.Softmax"] = ByRows<device::SoftmaxRow>;
  table["belfry.SoftmaxGrad"] = ByRows<device::SoftmaxGradRow>;
  table["belfry.CrossEntropy"] = ByRows<device::CrossEntropyRow>;
  table["belfry.CrossEntropyGrad"] = ByRows<device::CrossEntropyGradRow>;
  table["belfry.Standardize"] = ByRows<device::StandardizeRow>;
  table["belfry.StandardizeGrad"] = ByRows<device::StandardizeGradRow>;
  table["belfry.LstmCell"] = std::bind_front(ByElements<device::LstmCell>, false);
  table["belfry.LstmCellGrad"] = std::bind_front(ByElements<device::LstmCell>, true);
  table["belfry.GruCell"] = std::bind_front(ByElements<device::GruCell>, false);
  table["belfry.GruCellGrad"] = std::bind_front(ByElements<device::GruCell>, true);
}

}  // namespace belfry::internal::gpu
