#include "belfry/trainers/loop/weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/graph_data.h"
#include "belfry/graph/name_pattern.h"
#include "belfry/graph/variables.h"
#include "belfry/trainers/loop/checkpoint.h"
#include "belfry/trainers/loop/checkpoint_internal.h"
#include "belfry/trainers/loop/pytorch_weights.h"
#include "belfry/trainers/loop/text.h"
#include "belfry/trainers/loop/weight_files.h"

namespace belfry {
namespace {

using internal::Quoted;
using internal::StoredArrays;
using Array = absl::StatusOr<Tensor>;

// Only where a trainer keeps this is <variable>/EMA its average of the variable.
bool CountsAveragedUpdates(std::string_view name) { return name.ends_with("/averaged_updates"); }

std::string Renamed(std::string_view stored, const WeightOptions& options) {
  for (const std::string& name : {std::string(stored), internal::WithoutWrappers(stored)}) {
    for (const auto& [from, to] : options.renames) {
      if (name.starts_with(from)) return to + name.substr(from.size());
    }
  }
  return std::string(stored);
}

// Under the names that variables would have.
absl::StatusOr<StoredArrays> NamedAsVariables(StoredArrays file, const std::filesystem::path& path,
                                              std::string_view prefix,
                                              const WeightOptions& options) {
  StoredArrays arrays;
  for (auto& [stored, value] : file) {
    const std::string name =
        absl::StrCat(prefix, Renamed(absl::StripSuffix(stored, ":0"), options));
    if (!arrays.emplace(name, std::move(value)).second) {
      return Invalid(path.string(), " holds two arrays for ", Quoted(name), ", one of them ",
                     Quoted(stored));
    }
  }
  return arrays;
}

// Puts each average that a trainer kept in the place of its variable. Gives whether there was any.
bool PreferAverages(StoredArrays& arrays) {
  if (std::erase_if(arrays, [](const auto& entry) { return CountsAveragedUpdates(entry.first); }) ==
      0) {
    return false;
  }
  bool found = false;
  for (auto& [name, value] : arrays) {
    const StoredArrays::node_type average = arrays.extract(name + "/EMA");
    const auto is_set = [](std::byte byte) { return byte != std::byte{0}; };
    // Before its first update an average is all zeros.
    if (!average || !average.mapped().ok() ||
        std::ranges::none_of(average.mapped()->bytes(), is_set)) {
      continue;
    }
    value = average.mapped();
    found = true;
  }
  return found;
}

// Empty if `value` can be loaded into `variable`.
std::string DescribeMismatch(const Variable& variable, const Array& value) {
  if (!value.ok()) return absl::StrCat(Quoted(variable.name()), ": ", value.status().message());
  if (value->shape() != variable.shape() || IsFloat(value->dtype()) != IsFloat(variable.dtype())) {
    return absl::StrCat(Quoted(variable.name()), " is ", value->type(), " in the file, but ",
                        variable.type(), " in the model");
  }
  if (internal::AllFinite(*value)) return "";
  return Quoted(variable.name()) + " holds a NaN or an infinity";
}

// Where spectral normalization's power iteration ends up, from `start` [columns, 1].
Tensor FirstSingularVector(const Tensor& weight, const Tensor& start) {
  constexpr int kMaxIterations = 100;
  constexpr double kTolerance = 1e-5;
  const Tensor matrix = weight.Cast(kF64);
  const std::span<const double> w = matrix.values<double>();
  Tensor vector = start.Cast(kF64);
  const std::span<double> u = vector.values<double>();
  double last_norm = 0;
  for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
    std::vector<double> next(u.size());
    for (size_t row = 0; row < w.size(); row += u.size()) {
      const double along = std::transform_reduce(u.begin(), u.end(), &w[row], 0.0);
      for (size_t i = 0; i < u.size(); ++i) next[i] += along * w[row + i];
    }
    const double norm =
        std::sqrt(std::transform_reduce(next.begin(), next.end(), next.begin(), 0.0));
    if (!std::isnormal(norm)) break;
    std::ranges::transform(next, u.begin(), [norm](double x) { return x / norm; });
    if (std::abs(norm - std::exchange(last_norm, norm)) < kTolerance * norm) break;
  }
  return vector;
}

class Loader {
 public:
  Loader(Session& session, const WeightOptions& options, std::string prefix, StoredArrays arrays)
      : session_(session),
        graph_(session.graph()),
        options_(options),
        arrays_(std::move(arrays)),
        report_{.from_averages = PreferAverages(arrays_)},
        pytorch_(graph_, std::move(prefix), arrays_),
        keeps_averages_(
            std::ranges::any_of(graph_.variables(), CountsAveragedUpdates, &Variable::name)) {}

  absl::StatusOr<WeightReport> Run(const std::filesystem::path& path) && {
    for (const Variable& variable : graph_.variables()) {
      if (variable.primary() != variable || !IsInScope(variable.name(), options_.scope)) continue;
      BELFRY_RETURN_IF_ERROR(Match(variable));
    }
    for (const auto& [name, value] : arrays_) {
      if (!name.ends_with("num_batches_tracked")) report_.extra.push_back(name);
    }
    if (!options_.exclude.empty() && report_.excluded.empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the pattern ", Quoted(options_.exclude),
                       " matches no variable to exclude from loading"));
    }
    if (!mismatches_.empty()) {
      return absl::FailedPreconditionError(absl::StrCat(
          path.string(), " does not fit the model. Exclude these to load the rest:\n  ",
          internal::FirstFew(mismatches_, "\n  ")));
    }
    if (matches_.empty()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "no array of ", path.string(), " has the name of a variable. ", report_.ToString()));
    }
    BELFRY_RETURN_IF_ERROR(session_.Initialize());
    for (const auto& [name, value] : matches_) BELFRY_RETURN_IF_ERROR(Store(name, value));
    return std::move(report_);
  }

 private:
  Variable Find(std::string_view name) const {
    const int id = graph_.data().FindVariable(name);
    return id < 0 ? Variable() : Variable(&graph_.data(), id);
  }

  // Whether it is part of how the model is trained, not of the model.
  bool StartsAfresh(const Variable& variable) const {
    std::string_view name = variable.name();
    return variable.role() == VariableRole::kTrainerState || CountsAveragedUpdates(name) ||
           (keeps_averages_ && absl::ConsumeSuffix(&name, "/EMA") && Find(name));
  }

  // The vector that SpectralNorm keeps for the weight, if it does.
  Variable PowerVectorOf(const Variable& weight) const {
    const Variable u = Find(weight.name() + "/u");
    const bool fits = u && u.role() == VariableRole::kModelState && weight.shape().rank() >= 2 &&
                      u.shape() == Shape{weight.shape()[-1], 1};
    return fits ? u : Variable();
  }

  absl::StatusOr<bool> IsExcluded(const Variable& variable) const {
    try {
      return !options_.exclude.empty() && internal::NameMatches(variable.name(), options_.exclude);
    } catch (const GraphError& error) {
      return Invalid(error.what());
    }
  }

  absl::Status Match(const Variable& variable) {
    StoredArrays::node_type own = arrays_.extract(variable.name());
    if (StartsAfresh(variable)) return absl::OkStatus();
    const std::optional<Array> stored = own ? std::move(own.mapped()) : pytorch_.Take(variable);
    report_.from_pytorch |= stored && !own;
    BELFRY_ASSIGN_OR_RETURN(const bool excluded, IsExcluded(variable));
    if (excluded || !stored) {
      (excluded ? report_.excluded : report_.missing).push_back(variable.name());
    } else if (std::string mismatch = DescribeMismatch(variable, *stored); !mismatch.empty()) {
      mismatches_.push_back(std::move(mismatch));
    } else {
      report_.loaded.push_back(variable.name());
      matches_[variable.name()] = **stored;
    }
    return absl::OkStatus();
  }

  absl::Status Set(const Variable& variable, const Tensor& stored) {
    const Tensor value = stored.Cast(variable.dtype());
    BELFRY_RETURN_IF_ERROR(session_.Set(variable, value));
    const Variable average = Find(variable.name() + "/EMA");
    const bool follows =
        average && average.type() == variable.type() && !matches_.contains(average.name());
    return follows ? session_.Set(average, value) : absl::OkStatus();
  }

  absl::Status Store(const std::string& name, const Tensor& value) {
    BELFRY_RETURN_IF_ERROR(Set(Find(name), value));
    const Variable u = PowerVectorOf(Find(name));
    if (!u || std::erase(report_.missing, u.name()) == 0) return absl::OkStatus();
    // From a random vector, one iteration would tell too small a norm.
    BELFRY_ASSIGN_OR_RETURN(const Tensor start, session_.Get(u));
    return Set(u, FirstSingularVector(value, start));
  }

  Session& session_;
  const Graph& graph_;
  const WeightOptions& options_;
  StoredArrays arrays_;  // That no variable has taken yet.
  WeightReport report_;
  internal::PyTorchWeights pytorch_;
  bool keeps_averages_;
  std::map<std::string, Tensor> matches_;
  std::vector<std::string> mismatches_;
};

}  // namespace

std::string WeightReport::ToString() const {
  std::string text =
      absl::StrCat("Loaded ", loaded.size(), " variables",
                   from_pytorch    ? " from PyTorch's layout."
                   : from_averages ? ", with the moving averages of the weights that have one."
                                   : ".");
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
  BELFRY_ASSIGN_OR_RETURN(StoredArrays file, internal::ReadWeightFiles(path));
  return internal::LoadArrays(std::move(file), path, session, options);
}

absl::StatusOr<WeightReport> internal::LoadArrays(StoredArrays file,
                                                  const std::filesystem::path& path,
                                                  Session& session, const WeightOptions& options) {
  const std::string_view scope = absl::StripSuffix(options.scope, "/");
  std::string prefix = absl::StrCat(scope, scope.empty() ? "" : "/");
  BELFRY_ASSIGN_OR_RETURN(StoredArrays arrays,
                          NamedAsVariables(std::move(file), path, prefix, options));
  return Loader(session, options, std::move(prefix), std::move(arrays)).Run(path);
}

}  // namespace belfry
