#include "belfry/serving/export.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/onnx/onnx_export.h"
#include "belfry/serving/calibration.h"
#include "belfry/serving/export_file.h"

namespace belfry {
namespace {

absl::StatusOr<std::vector<internal::NamedOutput>> FindAll(const TowerHandle& tower,
                                                           const std::vector<std::string>& names) {
  std::vector<internal::NamedOutput> found;
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1)
      return Invalid(internal::Quoted(name), " is named twice");
    BELFRY_ASSIGN_OR_RETURN(const Output value, tower.Find(name));
    found.push_back({name, value});
  }
  return found;
}

absl::StatusOr<internal::FrozenGraph> Packed(const internal::FrozenGraph& frozen,
                                             const Inference& inference,
                                             const ExportOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(internal::FrozenGraph packed,
                          WithIntegerProducts(frozen, FindQuantizedProducts(frozen)));
  if (options.int8_samples.empty()) return packed;
  std::vector<std::string> names;
  for (const Output& input : packed.inputs) names.push_back(input.name());
  std::vector<Datapoint> batches;
  for (const Datapoint& batch : options.int8_samples) {
    const absl::StatusOr<Datapoint> inputs = inference.Run(batch, names, std::ssize(batches));
    BELFRY_RETURN_IF_ERROR(WithContext(inputs.status(), "int8 needs samples of each input"));
    batches.push_back(*inputs);
  }
  return CalibrateInt8(packed, batches, options.int8_tolerance);
}

}  // namespace

absl::StatusOr<InputSpecs> ExportModel(const Inference& inference,
                                       const std::filesystem::path& path,
                                       const ExportOptions& options) {
  if (options.outputs.empty()) return Invalid("an export needs an output");
  if (!options.int8_samples.empty() && internal::IsOnnx(path))
    return Invalid("int8 is for Belfry's own exports; ONNX keeps floats");
  const TowerHandle& tower = inference.towers()[0];
  internal::FreezeRequest request{.prefix = tower.name + "/"};
  BELFRY_ASSIGN_OR_RETURN(request.outputs, FindAll(tower, options.outputs));
  BELFRY_ASSIGN_OR_RETURN(request.cuts, FindAll(tower, options.inputs));
  BELFRY_ASSIGN_OR_RETURN(internal::FrozenGraph frozen, Freeze(inference.session(), request));
  for (const auto& [name, text] : options.notes) {
    if (name == internal::kExportKey || name == "checksum") {
      return Invalid("a note cannot be called ", internal::Quoted(name));
    }
    frozen.notes[name] = text;
  }
  if (internal::IsOnnx(path)) {
    BELFRY_RETURN_IF_ERROR(ExportOnnx(path, frozen));
  } else {
    BELFRY_ASSIGN_OR_RETURN(const internal::FrozenGraph packed, Packed(frozen, inference, options));
    BELFRY_RETURN_IF_ERROR(WriteExport(path, packed));
  }
  return InputSpecsOf(frozen);
}

}  // namespace belfry
