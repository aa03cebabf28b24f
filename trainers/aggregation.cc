#include "belfry/trainers/aggregation.h"

#include <algorithm>
#include <limits>

#include "belfry/graph/build_state.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/variables.h"
#include "belfry/graph/variables_internal.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/trainers/weighted.h"
#include "belfry/trainers/weighted_internal.h"

namespace belfry::internal {
namespace {

template <typename T>
using ByTower = std::vector<std::vector<T>>;

ByTower<Variable> CopiesOf(const std::vector<Variable>& variables, int towers,
                           const DeviceList& devices) {
  ByTower<Variable> copies = {variables};
  for (int tower = 1; tower < towers; ++tower) {
    const DeviceScope beside(devices[tower]);
    const TowerContext context(
        {.index = tower, .count = towers, .variables = TowerVariables::kCopy});
    std::ranges::transform(variables, std::back_inserter(copies.emplace_back()), TowersOwn);
  }
  return copies;
}

// Lists of gradients whose sum, divided by N unless the costs were averaged, is the one wanted.
ByTower<Output> Differentiate(const TowerCosts& costs, const ByTower<Variable>& copies,
                              Aggregation aggregation) {
  ByTower<Output> terms;
  if (aggregation != Aggregation::kAverageCosts) {
    for (size_t tower = 0; tower < costs.weighted.size(); ++tower) {
      terms.push_back(Gradients(costs.weighted[tower], copies[copies.size() > 1 ? tower : 0]));
    }
    return terms;
  }
  std::vector<Variable> all;
  for (const std::vector<Variable>& own : copies) all.insert(all.end(), own.begin(), own.end());
  const std::vector<Output> gradients = Gradients(costs.mean, all);
  const auto each = std::ssize(copies[0]);
  for (auto first = gradients.begin(); first != gradients.end(); first += each) {
    terms.emplace_back(first, first + each);
  }
  return terms;
}

// What each copy of a variable gets: the sum of `terms`, or only the term `root`.
std::vector<Output> Combine(const std::vector<Variable>& copies, std::vector<Output> terms,
                            int root) {
  if (copies.size() == 1) {
    if (root >= 0) return {terms[root]};
    std::erase(terms, Output());
    const DeviceScope beside(copies[0].device());
    return {AddN(terms)};
  }
  const int size = static_cast<int>(copies.size());
  for (int rank = 0; rank < size; ++rank) {
    const DeviceScope beside(copies[rank].device());
    const Output own = terms[rank] ? terms[rank] : ZerosLike(copies[rank]);
    const Membership member{"gradient/" + copies[0].name(), rank, size};
    terms[rank] = root < 0 ? AllReduce(own, member) : Broadcast(own, member, root);
  }
  return terms;
}

template <typename T>
std::vector<T> Column(const ByTower<T>& rows, size_t index) {
  std::vector<T> column;
  for (const std::vector<T>& row : rows) column.push_back(row[index]);
  return column;
}

// N times each one's share of `total`.
std::vector<Output> Shares(const std::vector<Output>& sizes, const Output& total,
                           const DeviceList& devices) {
  std::vector<Output> shares;
  for (size_t tower = 0; tower < sizes.size(); ++tower) {
    const DeviceScope beside(devices[tower]);
    shares.push_back(sizes[tower] * static_cast<double>(sizes.size()) / total);
  }
  return shares;
}

}  // namespace

std::vector<Output> TowerWeights(const std::vector<TowerHandle>& towers,
                                 const DeviceList& devices) {
  const std::vector<Output>& inputs = towers[0].inputs;
  const auto batched = std::ranges::find_if(inputs, [](const Output& x) { return x.rank() > 0; });
  if (batched == inputs.end()) return {towers.size(), Constant(1, kF64)};
  std::vector<Output> sizes;
  for (const TowerHandle& tower : towers) {
    sizes.push_back(ElementCount({DimOf(tower.inputs[batched - inputs.begin()], 0)}, kF64));
  }
  return Shares(sizes, AddN(sizes), devices);
}

TowerCosts::TowerCosts(const std::vector<Output>& costs, const std::vector<Output>& weights,
                       const DeviceList& devices) {
  RequireWeightKept(costs[0]);
  if (costs.size() == 1) {
    weighted = costs;
    mean = costs[0];
    return;
  }
  std::vector<Output> own;
  std::ranges::transform(costs, std::back_inserter(own), WeightOf);
  const bool has_own = std::ranges::count(own, Output()) == 0;
  if (has_own) {
    // If all are 0, so are the costs.
    own = Shares(own, Maximum(AddN(own), std::numeric_limits<double>::min()), devices);
  }
  for (size_t tower = 0; tower < costs.size(); ++tower) {
    const DeviceScope beside(devices[tower]);
    const Output& weight = (has_own ? own : weights)[tower];
    weighted.push_back(costs[tower] * Cast(weight, costs[tower].dtype()));
  }
  mean = AddN(weighted) * (1.0 / static_cast<double>(costs.size()));
}

std::vector<Round> Aggregate(const TowerCosts& costs, const std::vector<Variable>& variables,
                             const TrainerOptions& options) {
  const int towers = static_cast<int>(costs.weighted.size());
  const ByTower<Variable> copies = CopiesOf(
      variables, options.replication == Replication::kCopied ? towers : 1, options.devices);
  const ByTower<Output> terms = Differentiate(costs, copies, options.aggregation);
  const bool async = options.aggregation == Aggregation::kAsync;
  const bool scaled = options.aggregation != Aggregation::kAverageCosts && towers > 1;

  std::vector<Round> rounds(async ? towers : 1, Round(copies.size()));
  for (int round = 0; round < std::ssize(rounds); ++round) {
    // Collectives run in the order in which they are built, and the last layers are ready first.
    for (size_t index = variables.size(); index-- > 0;) {
      const std::vector<Output> own = Column(terms, index);
      if (async ? !own[round] : std::ranges::count(own, Output()) == std::ssize(own)) continue;
      const std::vector<Output> sums = Combine(Column(copies, index), own, async ? round : -1);
      for (size_t copy = 0; copy < copies.size(); ++copy) {
        const Variable& variable = copies[copy][index];
        const DeviceScope beside(variable.device());
        rounds[round][copy].push_back(
            {variable, scaled ? sums[copy] * (1.0 / towers) : sums[copy]});
      }
    }
    for (auto& gradients : rounds[round]) std::ranges::reverse(gradients);
  }
  return rounds;
}

}  // namespace belfry::internal

belfry::Output belfry::AverageCosts(const std::vector<TowerHandle>& towers, size_t index,
                                    Location location) {
  const CallSite site(location);
  const std::vector<Output> costs = CostsOf(towers, index);
  DeviceList devices;
  for (const Output& cost : costs) devices.push_back(cost.device());
  const DeviceScope on_first(devices[0]);
  return internal::TowerCosts(costs, internal::TowerWeights(towers, devices), devices).mean;
}
