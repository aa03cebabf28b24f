#include "belfry/serving/calibration.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/graph/graph_data.h"
#include "belfry/serving/freeze.h"

namespace belfry::internal {
namespace {

// So many batches rank the products, which takes a run for each product.
constexpr size_t kRankingBatches = 2;

absl::StatusOr<std::vector<Datapoint>> OutputsOf(const FrozenGraph& frozen,
                                                 std::span<const Datapoint> batches) {
  Session session = NewSession(frozen.graph);
  std::vector<Datapoint> outputs;
  for (const Datapoint& batch : batches) {
    BELFRY_ASSIGN_OR_RETURN(outputs.emplace_back(), session.Run(RequestFor(frozen, batch)));
  }
  return outputs;
}

// The range of each product's input is all that the batches give it.
absl::StatusOr<IntegerProducts> AllInEightBits(const FrozenGraph& frozen,
                                               std::span<const Datapoint> batches) {
  const GraphData& graph = frozen.graph.data();
  const std::vector<int> ids = ProductsWithWeights(frozen);
  std::vector<std::pair<float, float>> ranges(ids.size());
  Session session = NewSession(frozen.graph);
  for (const Datapoint& batch : batches) {
    RunRequest request = RequestFor(frozen, batch);
    request.fetches.clear();
    for (const int id : ids) request.fetches.emplace_back(&graph, graph.node(id).inputs[0]);
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, session.Run(request));
    for (size_t i = 0; i < ids.size(); ++i) {
      for (const float value : inputs[i].values<float>()) {
        if (!std::isfinite(value))
          return Invalid(graph.node(ids[i]).Describe(), " is given a NaN or an infinity");
        ranges[i] = {std::min(ranges[i].first, value), std::max(ranges[i].second, value)};
      }
    }
  }
  IntegerProducts products;
  for (size_t i = 0; i < ids.size(); ++i)
    products[ids[i]] = InEightBits(frozen, ids[i], ranges[i].first, ranges[i].second);
  return products;
}

}  // namespace

void RelativeError::Add(std::span<const Tensor> outputs, std::span<const Tensor> exact) {
  by_output_.resize(exact.size());
  for (size_t i = 0; i < exact.size(); ++i) {
    Sums& sums = by_output_[i];
    for (int64_t j = 0; j < exact[i].num_elements(); ++j) {
      const double value = exact[i].At(j);
      if (!std::isfinite(value)) continue;  // As in masked logits.
      sums.count += 1;
      sums.values += value;
      sums.squares += value * value;
      sums.errors += std::pow(outputs[i].At(j) - value, 2);
    }
  }
}

double RelativeError::value() const {
  double largest = 0;
  for (const Sums& sums : by_output_) {
    if (sums.errors == 0) continue;
    const double error =
        std::sqrt(sums.errors / (sums.squares - sums.values * sums.values / sums.count));
    largest = std::isnan(error) ? HUGE_VAL : std::max(largest, error);
  }
  return largest;
}

absl::StatusOr<FrozenGraph> CalibrateInt8(const FrozenGraph& frozen,
                                          std::span<const Datapoint> batches, double tolerance) {
  BELFRY_ASSIGN_OR_RETURN(IntegerProducts products, AllInEightBits(frozen, batches));
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Datapoint> exact, OutputsOf(frozen, batches));
  const auto error_of = [&](const IntegerProducts& chosen, size_t count) -> absl::StatusOr<double> {
    BELFRY_ASSIGN_OR_RETURN(const FrozenGraph rounded, WithIntegerProducts(frozen, chosen));
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Datapoint> outputs,
                            OutputsOf(rounded, batches.first(std::min(count, batches.size()))));
    RelativeError error;
    for (size_t i = 0; i < outputs.size(); ++i) error.Add(outputs[i], exact[i]);
    return error.value();
  };
  const size_t all = products.size();
  BELFRY_ASSIGN_OR_RETURN(double error, error_of(products, batches.size()));
  std::vector<std::pair<double, int>> ranked;  // Each product's own error.
  if (error > tolerance) {
    for (const auto& product : products) {
      BELFRY_ASSIGN_OR_RETURN(const double own, error_of({product}, kRankingBatches));
      ranked.emplace_back(own, product.first);
    }
    std::ranges::sort(ranked, std::greater());
  }
  for (const auto& [own, id] : ranked) {
    if (error <= tolerance) break;
    Log(absl::StrFormat("%s stays in float: alone it would move the outputs by %.2g%%.",
                        PrintableName(frozen.graph.data().node(id).name), 100 * own));
    products.erase(id);
    BELFRY_ASSIGN_OR_RETURN(error, error_of(products, batches.size()));
  }
  Log(absl::StrCat(products.size(), " of ", all, " convolutions and dense layers are in int8."));
  return WithIntegerProducts(frozen, products);
}

}  // namespace belfry::internal
