// pack_pictures FILE.npz [DATA]: the first 10,000 training pictures of Fashion-MNIST, or of DATA,
// for the GPU check's run of the DCGAN example.
#include <iostream>

#include "belfry/belfry.h"
#include "belfry/data/fashion_mnist.h"

namespace belfry {
namespace {

absl::Status Pack(std::span<char* const> words) {
  constexpr int64_t kCount = 10000;
  if (words.empty() || words.size() > 2) return Invalid("usage: pack_pictures FILE.npz [DATA]");
  BELFRY_ASSIGN_OR_RETURN(const std::filesystem::path data, words.size() == 2
                                                                ? std::filesystem::path(words[1])
                                                                : FashionMnistFolder());
  BELFRY_ASSIGN_OR_RETURN(const Dataset dataset,
                          OpenDataset(data, {.format = {.height = 28, .width = 28, .channels = 1},
                                             .labels = LabelUse::kIgnore}));
  BELFRY_ASSIGN_OR_RETURN(const FlowEntry first,
                          dataset.samples.Batch(kCount, Remainder::kKeep).Get(0));
  if (!first.value) return Invalid(data.string(), " holds no picture");
  return WriteNpz(words[0], {{"x", (*first.value)[0]}});
}

}  // namespace
}  // namespace belfry

int main(int argc, char** argv) {
  const absl::Status status = belfry::Pack({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
