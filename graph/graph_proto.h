// Converts a graph to and from its GraphDef. Not public, as it includes protobuf.
#ifndef BELFRY_GRAPH_GRAPH_PROTO_H_
#define BELFRY_GRAPH_GRAPH_PROTO_H_

#include "absl/status/statusor.h"
#include "belfry/graph/graph.h"
#include "belfry/graph/op_def.h"
#include "belfry/proto/graph.pb.h"

namespace belfry {

proto::GraphDef ToGraphDef(const Graph& graph);

// Verifies every node as if it were being built. ops/registry.h has the usual `ops`.
absl::StatusOr<Graph> FromGraphDef(const proto::GraphDef& definition, const OpTable& ops);

}  // namespace belfry

#endif  // BELFRY_GRAPH_GRAPH_PROTO_H_
