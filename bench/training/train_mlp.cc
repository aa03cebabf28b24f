// The subcommands with the workload `mlp` as their model, for flat_memory.py.
#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/bench/workloads/workloads.h"
#include "belfry/cli/main.h"

namespace belfry {
namespace {

class Mlp final : public GanModelDesc, public Recipe {
 public:
  Mlp() : model_(internal::FindWorkload("mlp")->gan) {}

  InputSpecs Inputs() const override { return model_->Inputs(); }
  GanLosses BuildGraph(const TowerInputs& in) const override { return model_->BuildGraph(in); }

  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override {
    BELFRY_ASSIGN_OR_RETURN(
        Dataset pictures,
        OpenDataset(request.path, {.format = {28, 28, 1}, .labels = LabelUse::kIgnore}));
    pictures.samples =
        pictures.samples.Map([](const Datapoint& sample) -> absl::StatusOr<Datapoint> {
          return Datapoint{sample[0].Reshaped({28 * 28})};
        });
    return pictures;
  }

 private:
  std::shared_ptr<const GanModelDesc> model_;
};

}  // namespace
}  // namespace belfry

int main(int argc, char** argv) {
  return belfry::Main(argc, argv, {belfry::Model::Of<belfry::Mlp>("mlp")});
}
