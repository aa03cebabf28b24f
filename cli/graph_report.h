// What `inspect` says about a graph.
#ifndef BELFRY_CLI_GRAPH_REPORT_H_
#define BELFRY_CLI_GRAPH_REPORT_H_

#include <span>
#include <string>
#include <string_view>

#include "belfry/graph/graph.h"

namespace belfry::internal {

std::string GraphSummary(const Graph& graph);
std::string GraphJson(const Graph& graph);

// Names in graphs and checkpoints are UTF-8; any other text has its bytes escaped.
std::string JsonText(std::string_view text);
// null for a NaN or an infinity.
std::string JsonNumber(double value);
// The fields "name", "dtype" and "shape", with null for an unknown size.
std::string JsonTensorFields(std::string_view name, const TensorType& type);
// With each item on a line of its own.
std::string JsonList(std::span<const std::string> items);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_GRAPH_REPORT_H_
