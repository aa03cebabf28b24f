// Seeing to it that the state of layers moves, also in a graph that no trainer builds.
//
// A trainer builds its main tower's updates itself. Any update that nobody has built when an Assign
// first trains a variable is built then, and that Assign depends on it.
#ifndef BELFRY_GRAPH_LAYER_UPDATES_H_
#define BELFRY_GRAPH_LAYER_UPDATES_H_

#include <vector>

#include "belfry/graph/tower_context.h"

namespace belfry::internal {

// For the current tower, or for the current graph outside any.
void AddLayerUpdate(LayerUpdate update);

// Tells the current graph of the update. The result's `build` builds it once, however often it is
// called, and leaves the running of it to the caller.
LayerUpdate RegisterUpdate(LayerUpdate update);

// Those that nobody has asked to be built, as RegisterUpdate() gave them.
std::vector<LayerUpdate> UnownedUpdates();

// The updates that must run with an Assign of `value` to a trainable variable.
std::vector<Operation> UpdatesDueWith(const Output& value);

// Notes that a layer's update estimates `variable` from the weights, so that averaged weights need
// an average of it too.
void MarkAsStatistic(const Variable& variable);
std::vector<Variable> StatisticsOf(const GraphData& graph);
// What a layer sees of such a variable.
Output ReadStatistic(const Variable& variable);

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_LAYER_UPDATES_H_
