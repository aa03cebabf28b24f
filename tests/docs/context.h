// What the fragments of each page take for granted. check.py puts each in its page's namespace.
#include <cmath>

#include "belfry/belfry.h"

using namespace belfry;

namespace page_data {
extern std::filesystem::path path;
extern uint64_t seed;
}  // namespace page_data

namespace page_export {
extern Tensor z;
}  // namespace page_export

namespace page_formats {
extern Tensor batch;
}  // namespace page_formats

namespace page_graph_files {
extern Graph graph;
extern Output fake;
}  // namespace page_graph_files

namespace page_layers {
extern Output x;
}  // namespace page_layers

namespace page_mpi {
extern const ModelDesc& model;
extern InputSource input;
}  // namespace page_mpi

namespace page_onnx {
extern Output fake;
}  // namespace page_onnx

namespace page_pretrained {
extern Output fake;
}  // namespace page_pretrained

namespace page_trainers {
struct Dcgan : GanModelDesc {
  InputSpecs Inputs() const override;
  GanLosses BuildGraph(const TowerInputs& in) const override;
};
std::vector<Output> BuildThreeCosts(const TowerInputs& in);
extern Datapoint batch;
extern InputSpecs inputs;
extern Output x;
}  // namespace page_trainers

namespace page_training {
extern const GanModelDesc& model;
extern GanOptimization optimization;
extern DataFlow batches;
extern Datapoint fixed_batch;
extern uint64_t seed;
}  // namespace page_training
