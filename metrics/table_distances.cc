#include "belfry/metrics/table_distances.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace belfry::internal {
namespace {

constexpr int kColumnBins = 10;
constexpr int kPairBins = 5;
constexpr size_t kMaxPairs = 2000;

using Codes = std::vector<int64_t>;

// Bins come first, and then the categories.
Codes Binned(const ColumnSample& column, const ColumnSample& reference, int bins) {
  std::vector<double> sorted;
  for (size_t row = 0; row < reference.numbers.size(); ++row) {
    if (reference.categories[row] == ColumnSample::kIsNumber)
      sorted.push_back(reference.numbers[row]);
  }
  std::ranges::sort(sorted);
  std::vector<double> edges;
  for (int i = 1; i < bins && !sorted.empty(); ++i)
    edges.push_back(sorted[sorted.size() * i / bins]);
  Codes codes(column.categories.size());
  for (size_t row = 0; row < codes.size(); ++row) {
    codes[row] = column.categories[row] == ColumnSample::kIsNumber
                     ? std::ranges::upper_bound(edges, column.numbers[row]) - edges.begin()
                     : bins + column.categories[row];
  }
  return codes;
}

Codes Joint(Codes first, const Codes& second) {
  for (size_t row = 0; row < first.size(); ++row) first[row] = first[row] << 32 | second[row];
  return first;
}

double TotalVariation(const Codes& first, const Codes& second) {
  std::map<int64_t, std::pair<double, double>> counts;
  for (const int64_t code : first) ++counts[code].first;
  for (const int64_t code : second) ++counts[code].second;
  double sum = 0;
  for (const auto& [code, both] : counts) {
    sum += std::abs(both.first / first.size() - both.second / second.size());
  }
  return sum / 2;
}

}  // namespace

TableDistances CompareTables(const std::vector<ColumnSample>& reference,
                             const std::vector<ColumnSample>& other) {
  const size_t count = reference.size();
  TableDistances distances;
  std::vector<Codes> of_reference;
  std::vector<Codes> of_other;
  for (size_t i = 0; i < count; ++i) {
    distances.columns.push_back(TotalVariation(Binned(reference[i], reference[i], kColumnBins),
                                               Binned(other[i], reference[i], kColumnBins)));
    distances.mean_of_columns += distances.columns.back() / count;
    of_reference.push_back(Binned(reference[i], reference[i], kPairBins));
    of_other.push_back(Binned(other[i], reference[i], kPairBins));
  }

  const size_t stride = count * (count - 1) / 2 / kMaxPairs + 1;
  double sum = 0;
  int taken = 0;
  for (size_t i = 0, pair = 0; i < count; ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (pair++ % stride != 0) continue;
      sum +=
          TotalVariation(Joint(of_reference[i], of_reference[j]), Joint(of_other[i], of_other[j]));
      ++taken;
    }
  }
  distances.mean_of_pairs = taken > 0 ? sum / taken : NAN;
  return distances;
}

}  // namespace belfry::internal
