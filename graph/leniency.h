// Faults of a model that stop a new run, but must not lock its owner out of a stored one.
#ifndef BELFRY_GRAPH_LENIENCY_H_
#define BELFRY_GRAPH_LENIENCY_H_

#include <set>
#include <string>

#include "belfry/graph/build_state.h"
#include "belfry/graph/graph.h"

namespace belfry::internal {

// Throws `complaint` as a GraphError, unless a Leniency lives on this thread.
void RefuseModel(const std::string& complaint);

// The same, at the user's line.
template <typename... Pieces>
void RefuseModelHere(const Pieces&... pieces) {
  try {
    Fail(pieces...);
  } catch (const GraphError& error) {
    RefuseModel(error.what());
  }
}

// For building the model of a run that began before its faults were refused. Each becomes a
// warning, and the model is built as it was then.
class [[nodiscard]] Leniency {
 public:
  Leniency();
  ~Leniency();
  Leniency(const Leniency&) = delete;
  Leniency& operator=(const Leniency&) = delete;

 private:
  friend void RefuseModel(const std::string& complaint);

  Leniency* outer_;
  std::set<std::string> told_;
};

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_LENIENCY_H_
