// What builders must remember of a graph while it grows. None of it is stored.
#ifndef BELFRY_GRAPH_BUILD_NOTES_H_
#define BELFRY_GRAPH_BUILD_NOTES_H_

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "belfry/graph/graph_data.h"
#include "belfry/graph/tower_context.h"

namespace belfry::internal {

struct BuildNotes {
  // For layer_updates.h.
  struct Update {
    LayerUpdate update;
    SourceLine source;
    Operation built;
    bool has_owner = false;  // Someone asked for it to be built, and will run it.
    bool is_always_due = false;
  };
  std::deque<Update> updates;
  bool is_building_update = false;
  std::set<int> statistics;

  std::vector<Summary> processor_summaries;  // Of gradient processors.

  // Those that take a tower's samples alone only because nothing told them otherwise.
  struct BatchNorm {
    int count;  // The node that counts the values of a channel.
    int variance;
  };
  std::vector<BatchNorm> unsynchronized_norms;

  // For variable_patterns.h: whether it has matched, by the complaint if it never does.
  std::map<std::string, bool> patterns;

  // The variables' reads that regularizers made.
  std::set<int> regularized_reads;
  // By call of RegularizeCost: how many variables the first tower had made by then.
  std::map<std::string, int> regularized_counts;
};

// A name that is taken gets a number, as a function that is applied twice adds its summaries twice.
void AppendSummary(Summary summary, std::vector<Summary>& summaries);

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_BUILD_NOTES_H_
