#include "belfry/trainers/loop/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/formats/safetensors.h"
#include "belfry/formats/safetensors_internal.h"
#include "belfry/trainers/loop/checkpoint_internal.h"
#include "belfry/trainers/loop/checkpoint_migration.h"
#include "belfry/trainers/loop/text.h"

namespace belfry {
namespace {

using internal::Quoted;
using Metadata = std::map<std::string, std::string>;

constexpr std::string_view kStatePrefix = "state/";

template <typename Integer>
absl::Status ReadCount(const Metadata& metadata, const std::string& key, Integer& value) {
  const auto found = metadata.find(key);
  if (found != metadata.end() && !found->second.starts_with('-') &&
      absl::SimpleAtoi(found->second, &value)) {
    return absl::OkStatus();
  }
  return absl::DataLossError(absl::StrCat("not a checkpoint: its metadata has no number ", key));
}

absl::StatusOr<Checkpoint> FromFile(TensorFile file) {
  int version = 0;
  BELFRY_RETURN_IF_ERROR(ReadCount(file.metadata, internal::kCheckpointKey, version));
  if (version != kCheckpointFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("the checkpoint has the format version ", version, ", and this Belfry reads ",
                     kCheckpointFormatVersion, "; it needs a newer Belfry"));
  }
  Checkpoint checkpoint{.variables = std::move(file.tensors)};
  BELFRY_RETURN_IF_ERROR(ReadCount(file.metadata, "step", checkpoint.step));
  BELFRY_RETURN_IF_ERROR(ReadCount(file.metadata, "seed", checkpoint.seed));
  BELFRY_RETURN_IF_ERROR(ReadCount(file.metadata, "data_position", checkpoint.data_position));
  for (const auto& [key, text] : file.metadata) {
    std::string_view name = key;
    if (absl::ConsumePrefix(&name, kStatePrefix) &&
        !absl::SimpleAtod(text, &checkpoint.state[std::string(name)])) {
      return absl::DataLossError(absl::StrCat(Quoted(key), " is not a number"));
    }
  }
  return checkpoint;
}

}  // namespace

bool internal::AllFinite(const Tensor& tensor) {
  return !IsFloat(tensor.dtype()) || VisitDType(tensor.dtype(), [&]<typename T>(T) {
    return std::ranges::all_of(tensor.values<T>(), [](T value) { return std::isfinite(value); });
  });
}

absl::StatusOr<std::map<std::string, Tensor>> CopyVariables(Session& session) {
  std::map<std::string, Tensor> values;
  for (const Variable& variable : session.graph().variables()) {
    if (variable.primary() != variable) continue;
    BELFRY_ASSIGN_OR_RETURN(values[variable.name()], session.Get(variable));
  }
  return values;
}

absl::Status RestoreVariables(const Checkpoint& checkpoint, Session& session, RestoreScope scope) {
  const auto variables = internal::MigrateVariables(checkpoint.variables, session.graph());
  std::vector<std::pair<Variable, const Tensor*>> matches;
  std::set<std::string_view> names;
  std::vector<std::string> problems;
  for (const Variable& variable : session.graph().variables()) {
    if (variable.primary() != variable) continue;
    names.insert(variable.name());
    const auto stored = variables.find(variable.name());
    if (stored == variables.end()) {
      if (scope == RestoreScope::kAll || variable.role() != VariableRole::kTrainerState) {
        problems.push_back("it lacks " + Quoted(variable.name()));
      }
    } else if (stored->second.type() != variable.type()) {
      problems.push_back(absl::StrCat(Quoted(variable.name()), " is ", stored->second.type(),
                                      " in it, but ", variable.type(), " in the model"));
    } else {
      matches.emplace_back(variable, &stored->second);
    }
  }
  for (const auto& [name, value] : variables) {
    if (scope == RestoreScope::kAll && !names.contains(name)) {
      problems.push_back("only it has " + Quoted(name));
    }
  }
  if (!problems.empty()) {
    return absl::FailedPreconditionError(
        "the checkpoint does not fit this model and its optimizers:\n  " +
        internal::FirstFew(problems, "\n  "));
  }
  BELFRY_RETURN_IF_ERROR(session.Initialize());
  for (const auto& [variable, value] : matches) {
    BELFRY_RETURN_IF_ERROR(session.Set(variable, *value));
  }
  return absl::OkStatus();
}

absl::Status WriteCheckpoint(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  for (const auto& [name, value] : checkpoint.variables) {
    if (internal::AllFinite(value)) continue;
    return absl::OutOfRangeError(absl::StrCat(path.string(), " was not written: the variable ",
                                              Quoted(name), " holds a NaN or an infinity"));
  }
  TensorFile file{.tensors = checkpoint.variables,
                  .metadata = {{internal::kCheckpointKey, absl::StrCat(kCheckpointFormatVersion)},
                               {"step", absl::StrCat(checkpoint.step)},
                               {"seed", absl::StrCat(checkpoint.seed)},
                               {"data_position", absl::StrCat(checkpoint.data_position)}}};
  for (const auto& [name, value] : checkpoint.state) {
    file.metadata[absl::StrCat(kStatePrefix, name)] = internal::ExactNumber(value);
  }
  return internal::WriteChecksummedSafetensors(path, file);
}

absl::StatusOr<Checkpoint> ReadCheckpoint(const std::filesystem::path& path) {
  absl::StatusOr<TensorFile> file = internal::ReadChecksummedSafetensors(path);
  if (absl::IsInvalidArgument(file.status())) return absl::DataLossError(file.status().message());
  BELFRY_RETURN_IF_ERROR(file.status());
  absl::StatusOr<Checkpoint> checkpoint = FromFile(*std::move(file));
  if (!checkpoint.ok()) return WithContext(checkpoint.status(), path.string());
  checkpoint->file = path;
  return checkpoint;
}

}  // namespace belfry
