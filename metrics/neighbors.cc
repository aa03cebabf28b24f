#include "belfry/metrics/neighbors.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "absl/functional/function_ref.h"
#include "belfry/backends/backends.h"
#include "belfry/base/status.h"
#include "belfry/graph/scopes.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry::internal {
namespace {

constexpr int64_t kNeighbor = kMinCoveredSamples - 1;
constexpr int64_t kBlockRows = 256;

// Gives `visit` each row of `a` with its squared distances to all rows of `b`, which it may
// reorder. They are |a|^2 + |b|^2 - 2 a.b about the mean of b, so that little cancels.
absl::Status ForEachRow(const Tensor& a, const Tensor& b,
                        absl::FunctionRef<void(int64_t, std::span<float>)> visit) {
  const Graph graph;
  const GraphScope scope(graph);
  const Output rows = Placeholder("rows", kF32, {kAny, b.shape()[1]});
  const Output all = Placeholder("all", kF32, b.shape());
  const Output mean = Mean(all, {0});
  const Output centered = all - mean;
  const Output norms = Sum(Square(centered), {1});
  const Output x = rows - mean;
  const Output squares =
      Sum(Square(x), {1}, kKeepDims) + norms - 2 * MatMul(x, centered, {.transpose_b = true});
  Session session = NewSession(graph);
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> fixed,
                          session.Run({{mean, centered, norms}, {}, {{all, b}}}));
  for (int64_t first = 0; first < a.shape()[0]; first += kBlockRows) {
    const int64_t count = std::min(kBlockRows, a.shape()[0] - first);
    BELFRY_ASSIGN_OR_RETURN(std::vector<Tensor> block, session.Run({{squares},
                                                                    {},
                                                                    {{rows, a.Rows(first, count)},
                                                                     {mean, fixed[0]},
                                                                     {centered, fixed[1]},
                                                                     {norms, fixed[2]}}}));
    for (int64_t i = 0; i < count; ++i)
      visit(first + i, block[0].values<float>().subspan(i * b.shape()[0], b.shape()[0]));
  }
  return absl::OkStatus();
}

absl::StatusOr<double> ShareCovered(const Tensor& samples, const Tensor& by) {
  std::vector<float> radii;
  BELFRY_RETURN_IF_ERROR(ForEachRow(by, by, [&](int64_t, std::span<float> squares) {
    // The nearest is the sample itself.
    std::ranges::nth_element(squares, squares.begin() + kNeighbor);
    radii.push_back(squares[kNeighbor]);
  }));
  double covered = 0;
  BELFRY_RETURN_IF_ERROR(ForEachRow(samples, by, [&](int64_t, std::span<float> squares) {
    covered += std::ranges::equal(squares, radii, std::greater()) ? 0 : 1;
  }));
  return covered / static_cast<double>(samples.shape()[0]);
}

}  // namespace

absl::StatusOr<PrecisionAndRecall> CoverEachOther(const Tensor& real, const Tensor& made) {
  if (std::min(real.shape()[0], made.shape()[0]) <= kNeighbor)
    return Invalid("precision and recall need more than ", kNeighbor, " samples on each side");
  PrecisionAndRecall result;
  BELFRY_ASSIGN_OR_RETURN(result.precision, ShareCovered(made, real));
  BELFRY_ASSIGN_OR_RETURN(result.recall, ShareCovered(real, made));
  return result;
}

absl::StatusOr<double> MedianDistanceToNearest(const Tensor& queries, const Tensor& known,
                                               bool are_known) {
  std::vector<float> nearest;
  BELFRY_RETURN_IF_ERROR(ForEachRow(queries, known, [&](int64_t row, std::span<float> squares) {
    if (are_known) squares[row] = std::numeric_limits<float>::infinity();
    nearest.push_back(std::sqrt(std::max(std::ranges::min(squares), 0.0F)));
  }));
  std::ranges::sort(nearest);
  return (nearest[(nearest.size() - 1) / 2] + nearest[nearest.size() / 2]) / 2;
}

}  // namespace belfry::internal
