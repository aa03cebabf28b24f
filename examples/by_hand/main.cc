// by_hand costs|gradients|built-in FOLDER: trains a small GAN on Fashion-MNIST, on two towers.
#include <iostream>
#include <string_view>

#include "belfry/examples/by_hand/steps.h"

namespace {

using namespace belfry;

class SmallGan final : public GanModelDesc {
 public:
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, 28, 28, 1}}}; }

  GanLosses BuildGraph(const TowerInputs& in) const override {
    const Output z = RandomNormal({DimOf(in["image"], 0), 64});
    const Output fake = z | FullyConnected("gen/fc", 256) | BatchNorm("gen/bn") | Relu |
                        FullyConnected("gen/out", 28 * 28) | Tanh | Reshape({-1, 28, 28, 1});
    const Output on_real = Judge(in["image"]);
    return SigmoidGanLosses(on_real, Judge(fake | Named("samples")));
  }

 private:
  static Output Judge(const Output& images) {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    return images | FullyConnected("fc", 256) | LeakyRelu(0.2) | FullyConnected("score", 1);
  }
};

absl::Status Run(std::string_view style, const char* path) {
  const SmallGan model;
  const Optimization adam = {Adam(2e-4, {.beta1 = 0.5})};
  const DeviceList devices = CpuDevices(2);
  Trainer trainer = style == "costs" ? examples::AveragingCosts(model, {adam, adam}, devices, {})
                    : style == "gradients"
                        ? examples::AveragingGradients(model, {adam, adam}, devices, {})
                        : MultiGpuGanTrainer(model, {adam, adam}, devices);

  BELFRY_ASSIGN_OR_RETURN(const auto data_folder, FashionMnistFolder());
  BELFRY_ASSIGN_OR_RETURN(
      const Dataset data,
      OpenDataset(data_folder, {.format = {28, 28, 1}, .labels = LabelUse::kIgnore}));
  const DataFlow batches = data.samples.Shuffle().Batch(64).Augment({augment::ToFloat()});
  BELFRY_ASSIGN_OR_RETURN(InputSource input, QueueInput(batches.Repeat(), /*seed=*/0));
  BELFRY_ASSIGN_OR_RETURN(RunFolder folder, RunFolder::Open(path, ExistingRun::kResume));
  const Callbacks callbacks = {
      SampleWriter(trainer.BuildInference(), {Tensor::Full(kF32, {64, 28, 28, 1}, 0)}),
      ModelSaver()};
  return Train(trainer, input, folder, {.steps = 2000, .log_every = 500, .callbacks = callbacks})
      .status();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view style = argc == 3 ? argv[1] : "";
  if (style != "costs" && style != "gradients" && style != "built-in") {
    std::cerr << "Usage: by_hand costs|gradients|built-in FOLDER\n";
    return 2;
  }
  const absl::Status status = Run(style, argv[2]);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
