// Exports, above all their packed weights.
#include "belfry/base/file.h"
#include "belfry/formats/safetensors_internal.h"
#include "belfry/graph/scopes.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/serving/export_file.h"
#include "belfry/tests/fuzz/file_bytes.h"
#include "belfry/tests/fuzz/graph_runner.h"
#include "belfry/tests/fuzz/target.h"

namespace belfry::fuzz {
namespace {

constexpr int64_t kMaxBytes = 1 << 20;

// Of one product, whose weights have levels of so many bits.
std::string ExportFile(int bits) {
  Tensor weights(kF32, {64, 6});
  RandomStream random(bits);
  for (float& weight : weights.values<float>())
    weight = 0.25F * static_cast<float>(2 * random.Below(1 << bits) + 1 - (1 << bits));
  internal::FrozenGraph frozen;
  const GraphScope scope(frozen.graph);
  const Output x = Placeholder("x", kF32, {kAny, 64});
  const Output w = Constant(weights);
  frozen.weights.insert(w.id());
  frozen.outputs.push_back({"y", MatMul(x, w)});
  const Scratch folder;
  Require(internal::WriteExport(folder / "export", frozen).ok(), "a seed cannot be written");
  std::string file = Must(internal::ReadFile(folder / "export", kMaxBytes));
  Require(file.find("bits/") != std::string::npos, "a seed is not packed");
  return file;
}

// Gives one tensor another shape or value, which a change to the bytes seldom does.
void MutateExport(std::string& input, Mutator& mutator) {
  const Scratch folder;
  absl::StatusOr<TensorFile> file = ReadSafetensors(folder.Write("export", input));
  if (!file.ok() || file->tensors.empty()) return;
  Tensor& tensor =
      std::next(file->tensors.begin(), mutator.Below(std::ssize(file->tensors)))->second;
  Shape shape;
  for (int64_t axes = mutator.Below(4); axes > 0; --axes)
    shape.Append(mutator.OneIn(2) ? mutator.Below(8) : 6 << mutator.Below(4));
  tensor = Tensor(mutator.OneIn(8) ? kF32 : tensor.dtype(), shape);
  std::ranges::fill(tensor.bytes(), static_cast<std::byte>(mutator.Below(18)));
  file->metadata.erase("checksum");
  if (internal::WriteChecksummedSafetensors(folder / "export", *file).ok())
    input = internal::ReadFile(folder / "export", kMaxBytes).value_or(input);
}

bool RunExport(const std::string& input, const Scratch& folder) {
  const auto frozen = internal::ReadExport(folder.Write("model.belfry", input));
  if (frozen.ok()) RunIfSmall(frozen->graph, input.size());
  return frozen.ok();
}

}  // namespace

Target ExportTarget() {
  return {.seeds = {ExportFile(1), ExportFile(2), ExportFile(3)},
          .mutate = MutateExport,
          .seal = SealCheckpoint,
          .run = RunExport};
}

}  // namespace belfry::fuzz
