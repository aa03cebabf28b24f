#include "belfry/trainers/loop/weights.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/formats/npz.h"
#include "belfry/graph/graph_data.h"
#include "belfry/graph/name_pattern.h"
#include "belfry/graph/variables.h"
#include "belfry/trainers/loop/checkpoint.h"
#include "belfry/trainers/loop/text.h"

namespace belfry {
namespace {

using internal::Quoted;
using Arrays = std::map<std::string, Tensor>;

bool IsZipFile(const std::filesystem::path& path) {
  std::array<char, 4> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return start == std::array<char, 4>{'P', 'K', 3, 4};
}

std::string Renamed(std::string_view name, const WeightOptions& options) {
  for (const auto& [from, to] : options.renames) {
    if (absl::ConsumePrefix(&name, from)) return absl::StrCat(to, name);
  }
  return std::string(name);
}

// Under the names that variables would have.
absl::StatusOr<Arrays> ReadArrays(const std::filesystem::path& path, std::string_view scope,
                                  const WeightOptions& options) {
  TensorFile file;
  if (IsZipFile(path)) {
    BELFRY_ASSIGN_OR_RETURN(file.tensors, ReadNpz(path));
  } else {
    BELFRY_ASSIGN_OR_RETURN(file, internal::ReadVerifiedSafetensors(path));
  }
  Arrays arrays;
  for (auto& [stored, value] : file.tensors) {
    const std::string name = absl::StrCat(scope, scope.empty() ? "" : "/",
                                          Renamed(absl::StripSuffix(stored, ":0"), options));
    if (!arrays.emplace(name, std::move(value)).second) {
      return Invalid(path.string(), " holds two arrays for ", Quoted(name), ", one of them ",
                     Quoted(stored));
    }
  }
  return arrays;
}

// The last two axes come from the first two, swapped: [out, in, h, w] becomes [h, w, in, out].
Tensor WeightFromPyTorch(const Tensor& stored) {
  const Shape& shape = stored.shape();
  if (shape.rank() != 2 && shape.rank() != 4) return stored;
  const int64_t outputs = shape[0];
  const int64_t inputs = shape[1];
  const int64_t taps = shape.rank() == 2 ? 1 : shape[2] * shape[3];
  Tensor result(stored.dtype(), shape.rank() == 2 ? Shape{inputs, outputs}
                                                  : Shape{shape[2], shape[3], inputs, outputs});
  const std::span<const std::byte> from = stored.bytes();
  const std::span<std::byte> to = result.bytes();
  const int64_t count = stored.num_elements();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t size = std::ssize(from) / count;
    const int64_t place = (i % taps * inputs + i / taps % inputs) * outputs + i / taps / inputs;
    std::copy_n(&from[i * size], size, &to[place * size]);
  }
  return result;
}

// As "block/0/bn/gamma" is "block.0.bn.weight". `prefix` is the scope, which the file lacks.
Arrays::node_type TakeFromPyTorch(const std::string& variable, size_t prefix, Arrays& arrays) {
  constexpr std::pair<std::string_view, std::string_view> kEndings[] = {
      {".W", ".weight"},  {".gamma", ".weight"},          {".b", ".bias"},
      {".beta", ".bias"}, {".mean.EMA", ".running_mean"}, {".variance.EMA", ".running_var"}};
  std::string name = "." + variable.substr(std::min(prefix, variable.size()));
  std::ranges::replace(name, '/', '.');
  for (const auto& [ours, theirs] : kEndings) {
    if (name.ends_with(ours)) name.replace(name.size() - ours.size(), ours.size(), theirs);
  }
  Arrays::node_type stored = arrays.extract(variable.substr(0, prefix) + name.substr(1));
  if (stored && (variable == "W" || variable.ends_with("/W"))) {
    stored.mapped() = WeightFromPyTorch(stored.mapped());
  }
  return stored;
}

// Empty if `value` can be loaded into `variable`.
std::string Misfit(const Variable& variable, const Tensor& value) {
  if (value.shape() != variable.shape() || IsFloat(value.dtype()) != IsFloat(variable.dtype())) {
    return absl::StrCat(Quoted(variable.name()), " is ", value.type(), " in the file, but ",
                        variable.type(), " in the model");
  }
  if (internal::AllFinite(value)) return "";
  return Quoted(variable.name()) + " holds a NaN or an infinity";
}

absl::StatusOr<bool> IsExcluded(const Variable& variable, const std::string& pattern) {
  try {
    return !pattern.empty() && internal::NameMatches(variable.name(), pattern);
  } catch (const GraphError&) {
    return Invalid(Quoted(pattern), " is not a regular expression");
  }
}

bool IsWeightAverage(const Graph& graph, const Variable& variable) {
  std::string_view name = variable.name();
  return absl::ConsumeSuffix(&name, "/EMA") && graph.data().FindVariable(name) >= 0;
}

}  // namespace

absl::StatusOr<TensorFile> internal::ReadVerifiedSafetensors(const std::filesystem::path& path) {
  absl::StatusOr<TensorFile> verified = ReadChecksummedSafetensors(path);
  if (verified.ok()) return verified;
  BELFRY_ASSIGN_OR_RETURN(TensorFile file, ReadSafetensors(path));
  const auto checksum = file.metadata.find("checksum");
  const bool has_ours = checksum != file.metadata.end() && checksum->second.starts_with("crc32c:");
  if (has_ours || file.metadata.contains(kCheckpointKey)) return verified;
  return file;
}

std::string WeightReport::ToString() const {
  std::string text = absl::StrCat("Loaded ", loaded.size(), " variables",
                                  from_pytorch ? " from PyTorch's layout." : ".");
  const auto list = [&](std::string_view title, const std::vector<std::string>& names) {
    if (names.empty()) return;
    absl::StrAppend(&text, "\n  ", title, " (", names.size(), "): ", internal::FirstFew(names));
  };
  list("Excluded", excluded);
  list("Missing from the file", missing);
  list("Extra in the file", extra);
  return text;
}

absl::StatusOr<WeightReport> LoadWeights(const std::filesystem::path& path, Session& session,
                                         const WeightOptions& options) {
  const std::string_view scope = absl::StripSuffix(options.scope, "/");
  BELFRY_ASSIGN_OR_RETURN(Arrays arrays, ReadArrays(path, scope, options));
  const size_t prefix = scope.empty() ? 0 : scope.size() + 1;
  const Graph& graph = session.graph();
  WeightReport report;
  std::vector<std::pair<Variable, Tensor>> matches;
  std::vector<std::string> misfits;
  for (const Variable& variable : graph.variables()) {
    if (variable.primary() != variable || !IsInScope(variable.name(), scope)) continue;
    Arrays::node_type stored = arrays.extract(variable.name());
    if (variable.role() == VariableRole::kTrainerState || IsWeightAverage(graph, variable)) {
      continue;
    }
    if (stored.empty()) {
      stored = TakeFromPyTorch(variable.name(), prefix, arrays);
      report.from_pytorch |= !stored.empty();
    }
    BELFRY_ASSIGN_OR_RETURN(const bool excluded, IsExcluded(variable, options.exclude));
    if (excluded || stored.empty()) {
      (excluded ? report.excluded : report.missing).push_back(variable.name());
    } else if (std::string misfit = Misfit(variable, stored.mapped()); !misfit.empty()) {
      misfits.push_back(std::move(misfit));
    } else {
      report.loaded.push_back(variable.name());
      matches.emplace_back(variable, stored.mapped());
    }
  }
  for (const auto& [name, value] : arrays) {
    if (!name.ends_with("num_batches_tracked")) report.extra.push_back(name);
  }

  if (!misfits.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat(path.string(), " does not fit the model. Exclude these to load the rest:\n  ",
                     internal::FirstFew(misfits, "\n  ")));
  }
  if (matches.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "no array of ", path.string(), " has the name of a variable. ", report.ToString()));
  }
  BELFRY_RETURN_IF_ERROR(session.Initialize());
  for (const auto& [variable, stored] : matches) {
    const Tensor value = stored.Cast(variable.dtype());
    BELFRY_RETURN_IF_ERROR(session.Set(variable, value));
    if (const int average = graph.data().FindVariable(variable.name() + "/EMA"); average >= 0) {
      BELFRY_RETURN_IF_ERROR(session.Set(Variable(&graph.data(), average), value));
    }
  }
  return report;
}

}  // namespace belfry
