// The graph of a row of the op table, with its first and second derivatives.
#ifndef BELFRY_TESTS_OPS_ROW_GRAPH_H_
#define BELFRY_TESTS_OPS_ROW_GRAPH_H_

#include <ostream>
#include <vector>

#include "belfry/runtime/session.h"
#include "belfry/tests/ops/op_table.h"

namespace belfry {

std::vector<OpRow> AllRows();

inline void PrintTo(const OpRow& row, std::ostream* out) { *out << row.name; }

// costs[0] is a random projection of the result, squared so that linear ops have a
// second derivative too; costs[1] is such a projection of its gradients.
struct RowGraph {
  RowGraph(const OpRow& row, DType dtype, const DeviceName& device = Cpu(0));

  Output Project(const Output& x);
  RunRequest Request(std::vector<Output> fetches) const {
    return {std::move(fetches), {}, feeds, 0};
  }

  Graph graph;
  std::vector<Feed> feeds;
  std::vector<Output> floats;
  std::vector<Output> costs;
  std::vector<std::vector<Output>> gradients;
  std::vector<Output> everything;  // The result and all gradients.
};

}  // namespace belfry

#endif  // BELFRY_TESTS_OPS_ROW_GRAPH_H_
