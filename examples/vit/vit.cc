// ViT-B/16 under the names of Hugging Face's weights: vit WEIGHTS PICTURES.npy LOGITS.npy. The
// pictures are f32[count, 224, 224, 3] in [-1, 1].
#include <iostream>

#include "belfry/belfry.h"

namespace {

using namespace belfry;

constexpr int64_t kWidth = 768;
constexpr int64_t kHeads = 12;
constexpr int64_t kTokens = 14 * 14 + 1;

Output Embeddings(const Output& images) {
  const VariableScope scope("vit/embeddings");
  const Dim batch = DimOf(images, 0);
  const Output patches =
      images | Conv2D("patch_embeddings/projection", kWidth, {.kernel = 16, .stride = 16}) |
      Reshape({batch, kTokens - 1, kWidth});
  const Output first = BroadcastTo(GetWeight("cls_token", {1, 1, kWidth}), {batch, 1, kWidth});
  return Concat({first, patches}, 1) + GetWeight("position_embeddings", {1, kTokens, kWidth});
}

Output Block(int index, Output x) {
  const VariableScope scope(absl::StrCat("vit/encoder/layer/", index));
  const Output normalized = x | LayerNorm("layernorm_before");
  std::vector<Output> heads;
  for (const std::string name : {"query", "key", "value"}) {
    heads.push_back(normalized | Linear("attention/attention/" + name, kWidth) |
                    Reshape({DimOf(x, 0), kTokens, kHeads, kWidth / kHeads}));
  }
  x = x + (Attention(heads[0], heads[1], heads[2]) | Reshape(DimsOf(x)) |
           Linear("attention/output/dense", kWidth));
  return x + (x | LayerNorm("layernorm_after") | Linear("intermediate/dense", 4 * kWidth) | Gelu |
              Linear("output/dense", kWidth));
}

Output Vit(const Output& images) {
  const ArgScope<NormOptions> norms({.epsilon = 1e-12, .axes = {-1}});
  Output x = Embeddings(images);
  for (int index = 0; index < 12; ++index) x = Block(index, x);
  return Squeeze(x | Slice(1, 0, 1), 1) | LayerNorm("vit/layernorm") | Linear("classifier", 1000);
}

absl::Status WriteLogits(const char* weights, const char* pictures, const char* out) {
  const Graph graph;
  const GraphScope scope(graph);
  const Output images = Placeholder("images", kF32, {kAny, 224, 224, 3});
  const Output logits = Vit(images);

  Session session = NewSession(graph);
  BELFRY_ASSIGN_OR_RETURN(const WeightReport report, LoadWeights(weights, session));
  if (!report.missing.empty() || !report.extra.empty()) return Invalid(report.ToString());
  BELFRY_ASSIGN_OR_RETURN(const Tensor batch, ReadNpy(pictures));
  BELFRY_ASSIGN_OR_RETURN(const auto results, session.Run({{logits}, {}, {{images, batch}}}));
  return WriteNpy(out, results[0]);
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = argc == 4 ? WriteLogits(argv[1], argv[2], argv[3])
                                        : Invalid("usage: vit WEIGHTS PICTURES.npy LOGITS.npy");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
