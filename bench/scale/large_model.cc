// large_model FOLDER: saves and loads a model of 3 GB, one tensor of which is past 2 GiB, as a
// graph with a checkpoint and as an export, and checks that it predicts the same. Needs 13 GB of
// memory.
#include <chrono>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_format.h"
#include "belfry/belfry.h"

namespace belfry {
namespace {

constexpr int64_t kWidth = 24'000;

class Wide final : public ModelDesc {
  InputSpecs Inputs() const override { return {{"x", kF32, {kAny, kWidth}}}; }

  Output BuildGraph(const TowerInputs& in) const override {
    const ArgScope<DenseOptions> dense({.bias = false, .init = UniformInit(-0.01, 0.01)});
    return Mean(in["x"] | FullyConnected("fc0", kWidth) | Relu | FullyConnected("fc1", kWidth / 3) |
                Named("y"));
  }
};

absl::Status Timed(std::string_view what, const std::function<absl::Status()>& work) {
  const auto start = std::chrono::steady_clock::now();
  BELFRY_RETURN_IF_ERROR(work());
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  std::cout << absl::StrFormat("%-20s %5.1f s\n", what, took.count());
  return absl::OkStatus();
}

absl::Status RequireSame(const absl::StatusOr<std::vector<Tensor>>& got, const Tensor& want) {
  BELFRY_RETURN_IF_ERROR(got.status());
  return got->front().SameBits(want) ? absl::OkStatus()
                                     : absl::DataLossError("it predicts otherwise");
}

absl::Status SaveAndLoad(const std::filesystem::path& folder) {
  const Datapoint batch = {Tensor::Full(kF32, {1, kWidth}, 1)};
  const auto weights = folder / "weights.safetensors";
  std::vector<Tensor> want;
  {
    const Wide model;
    Trainer trainer = SimpleTrainer(model, {Sgd(0.1)}, Cpu(0), {.seed = 1});
    BELFRY_ASSIGN_OR_RETURN(want, trainer.BuildInference().Run(batch, {"y"}));
    BELFRY_RETURN_IF_ERROR(Timed("save", [&]() -> absl::Status {
      BELFRY_RETURN_IF_ERROR(SaveGraph(trainer.graph(), folder / "graph.pb"));
      BELFRY_ASSIGN_OR_RETURN(auto variables, CopyVariables(trainer.session()));
      return WriteCheckpoint(weights, {std::move(variables)});
    }));
  }
  std::cout << "The checkpoint has " << std::filesystem::file_size(weights) << " bytes.\n";
  {
    BELFRY_ASSIGN_OR_RETURN(const Graph graph, LoadGraph(folder / "graph.pb", AllOps()));
    BELFRY_ASSIGN_OR_RETURN(Trainer trainer, Trainer::FromGraph(graph));
    BELFRY_RETURN_IF_ERROR(trainer.session().Initialize());
    BELFRY_RETURN_IF_ERROR(Timed("load", [&]() -> absl::Status {
      BELFRY_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ReadCheckpoint(weights));
      return RestoreVariables(checkpoint, trainer.session());
    }));
    const Inference inference = trainer.BuildInference();
    BELFRY_RETURN_IF_ERROR(RequireSame(inference.Run(batch, {"y"}), want[0]));
    BELFRY_RETURN_IF_ERROR(Timed(
        "export", [&] { return ExportModel(inference, folder / "model", {{"y"}}).status(); }));
  }
  return Timed("load the export", [&]() -> absl::Status {
    BELFRY_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Load(folder / "model"));
    return RequireSame(predictor.Run(batch), want[0]);
  });
}

}  // namespace
}  // namespace belfry

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: large_model FOLDER\n";
    return 2;
  }
  const std::filesystem::path folder = std::filesystem::path(argv[1]) / "belfry-large-model";
  if (!std::filesystem::create_directory(folder)) {
    std::cerr << folder.string() << " exists already.\n";
    return 2;
  }
  const absl::Status status = belfry::SaveAndLoad(folder);
  std::filesystem::remove_all(folder);
  std::cout << (status.ok() ? "It predicts the same bits." : status.message()) << "\n";
  return status.ok() ? 0 : 1;
}
