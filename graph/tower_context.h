// What a tower function, and the layers in it, can ask about the tower that is being built.
#ifndef BELFRY_GRAPH_TOWER_CONTEXT_H_
#define BELFRY_GRAPH_TOWER_CONTEXT_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/graph/builder.h"
#include "belfry/graph/scopes.h"

namespace belfry {

enum class TowerVariables {
  kCreate,  // The first tower of a graph.
  kShare,   // Uses the first tower's.
  kCopy,    // Has its own copies, replica<index>/<name>, of the first tower's trainable ones.
};

struct TowerOptions {
  std::string name;  // Its name scope. Variables carry no such prefix.
  bool training = true;
  int index = 0;
  int count = 1;  // Of the towers that are built together.
  TowerVariables variables = TowerVariables::kCreate;
  int64_t batch_size = 0;  // Of all of them together, or 0 if it is not known.
};

struct Summary {
  enum class Kind { kScalar, kImages, kHistogram };

  std::string name;
  Kind kind = Kind::kScalar;
  Output value;
};

// A change to a layer's state, such as moving statistics. It is built after all towers, so that
// they all read the state from before the step. It runs with each cost that passes through `cause`,
// or once a step if none does.
struct LayerUpdate {
  Output cause;
  std::function<Operation()> build;
  bool only_with_cause = false;  // Never runs if no cost passes through `cause`.
};

class [[nodiscard]] TowerContext : internal::Scope {
 public:
  [[nodiscard]] explicit TowerContext(TowerOptions options,
                                      Location location = Location::current());

  // Null outside a tower.
  static TowerContext* Current();

  const std::string& name() const { return options_.name; }
  bool is_training() const { return options_.training; }
  // Only the main training tower adds summaries and updates the state of layers.
  bool is_main_training_tower() const { return options_.training && options_.index == 0; }
  int index() const { return options_.index; }
  int count() const { return options_.count; }
  int64_t batch_size() const { return options_.batch_size; }
  TowerVariables variables() const { return options_.variables; }

  // Both do nothing in any tower but the main training tower.
  void AddSummary(Summary summary);
  void AddUpdate(LayerUpdate update, Location location = Location::current());

  const std::vector<Summary>& summaries() const { return summaries_; }
  const std::vector<LayerUpdate>& updates() const { return updates_; }

 private:
  TowerOptions options_;
  std::vector<Summary> summaries_;
  std::vector<LayerUpdate> updates_;
};

// For the log and TensorBoard, named <variable scope>/`name`, from a tower or a gradient processor.
// Images are NHWC in [-1, 1].
void ScalarSummary(std::string_view name, Input value);
void ImageSummary(std::string_view name, Input images);
void HistogramSummary(std::string_view name, Input values);

}  // namespace belfry

#endif  // BELFRY_GRAPH_TOWER_CONTEXT_H_
