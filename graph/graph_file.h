// Graphs as files: versioned, checksummed and verified. docs/graph-files.md has the format.
#ifndef BELFRY_GRAPH_GRAPH_FILE_H_
#define BELFRY_GRAPH_GRAPH_FILE_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/graph/graph.h"
#include "belfry/graph/op_def.h"

namespace belfry {

inline constexpr int kGraphFormatVersion = 1;

enum class GraphFormat { kBinary, kText };

absl::StatusOr<std::string> SerializeGraph(const Graph& graph,
                                           GraphFormat format = GraphFormat::kBinary);
// Tells the format by the content. ops/registry.h has the usual `ops`.
absl::StatusOr<Graph> ParseGraph(std::string_view content, const OpTable& ops);

// As text if the name ends in .pbtxt. The file is replaced whole or not at all.
absl::Status SaveGraph(const Graph& graph, const std::filesystem::path& path);
absl::StatusOr<Graph> LoadGraph(const std::filesystem::path& path, const OpTable& ops);

// Gives a file that was edited its length and checksum again, if its graph passes the verifier.
absl::Status SealGraph(const std::filesystem::path& path, const OpTable& ops);

}  // namespace belfry

#endif  // BELFRY_GRAPH_GRAPH_FILE_H_
