// ResNet-18 without the command line: logits WEIGHTS PICTURES.npy LOGITS.npy. The pictures are
// f32[count, 224, 224, 3] in [-1, 1].
#include <iostream>

#include "belfry/belfry.h"
#include "belfry/examples/resnet/resnet.h"

namespace {

using namespace belfry;

absl::Status WriteLogits(const char* weights, const char* pictures, const char* out) {
  const Graph graph;
  const GraphScope scope(graph);
  const TowerContext tower({.name = "inference", .training = false});
  const Output images = Placeholder("images", kF32, {kAny, 224, 224, 3});
  const Output logits = examples::Resnet18(images);

  Session session = NewSession(graph);
  BELFRY_ASSIGN_OR_RETURN(const WeightReport report, LoadWeights(weights, session));
  if (!report.missing.empty() || !report.extra.empty()) {
    return absl::InvalidArgumentError(report.ToString());
  }
  BELFRY_ASSIGN_OR_RETURN(const Tensor batch, ReadNpy(pictures));
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                          session.Run({.fetches = {logits}, .feeds = {{images, batch}}}));
  return WriteNpy(out, results[0]);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: logits WEIGHTS PICTURES.npy LOGITS.npy\n";
    return 2;
  }
  const absl::Status status = WriteLogits(argv[1], argv[2], argv[3]);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
