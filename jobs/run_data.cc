#include "belfry/jobs/run_data.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/data/labels.h"
#include "belfry/data/text_file.h"
#include "belfry/jobs/job_data.h"
#include "belfry/jobs/job_in_cluster.h"
#include "belfry/runtime/cluster/cluster.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

using Names = std::vector<std::string>;

constexpr char kRecordName[] = "data.json";
constexpr char kClassesName[] = "classes.txt";
constexpr int64_t kMaxBytes = int64_t{1} << 30;

// Nothing if the chief has no such file.
absl::StatusOr<std::optional<std::string>> ChiefsText(const fs::path& path,
                                                      const Cluster* cluster) {
  absl::StatusOr<std::string> text = "";
  if (std::error_code error; IsChief(cluster) && fs::exists(path, error))
    text = ReadTextFile(path, kMaxBytes);
  BELFRY_RETURN_IF_ERROR(TakeChiefs(cluster, path.filename().string(), text));
  BELFRY_RETURN_IF_ERROR(text.status());
  if (text->empty()) return std::nullopt;
  return *std::move(text);
}

absl::StatusOr<Names> ClassNamesIn(const fs::path& folder, const Cluster* cluster) {
  BELFRY_ASSIGN_OR_RETURN(const auto text, ChiefsText(folder / kClassesName, cluster));
  if (!text) return Names();
  return Names(absl::StrSplit(absl::StripTrailingAsciiWhitespace(*text), '\n'));
}

// By path. Empty if the file is absent or damaged, which does not stop a resume.
std::map<std::string, std::string> KeysOfRun(const fs::path& folder, const Cluster* cluster) {
  const std::optional<std::string> text =
      ChiefsText(folder / kConfigName, cluster).value_or(std::nullopt);
  return FlattenConfig(ParseConfig(text.value_or(""), kConfigName).value_or(ConfigNode()));
}

// classes.txt may have been given other names, to be shown. Only the data's own say how it is
// numbered.
void TakeNumbering(Names listed, DataRecord& record) {
  if (listed.empty()) return;
  if (record.sources.empty()) record.sources.emplace_back();
  Names& known = record.sources[0].class_names;
  const auto sorted = [](Names names) {
    std::ranges::sort(names);
    return names;
  };
  if (known.empty() || sorted(known) == sorted(listed)) known = std::move(listed);
}

}  // namespace

absl::Status RecallData(const fs::path& folder, bool trains, const Cluster* cluster, Job& job) {
  std::map<std::string, std::string> keys = KeysOfRun(folder, cluster);
  DataRecord& record = *job.data.record;
  const fs::path path = folder / kRecordName;
  BELFRY_ASSIGN_OR_RETURN(const auto json, ChiefsText(path, cluster));
  if (json) {
    absl::StatusOr<DataRecord> stored = ParseDataRecord(*json);
    if (!stored.ok()) return WithContext(stored.status(), path.string());
    record = *std::move(stored);
  } else {
    // Every release since 1.0.0 writes that key.
    record.began_without_record = !keys.empty() && !keys.contains("trainer.stored_graph");
    if (!absl::SimpleAtod(keys["data.holdout"], &record.holdout))
      record.holdout = job.data.request.options.holdout;
    if (!record.began_without_record && record.holdout > 0) {
      Log(absl::StrCat("Warning: ", path.string(),
                       " is missing, so the held-out samples are chosen again. ",
                       "They are the same only if the data is."));
    }
  }
  BELFRY_ASSIGN_OR_RETURN(Names listed, ClassNamesIn(folder, cluster));
  TakeNumbering(std::move(listed), record);

  // The chief's path counts, since the others may keep the same data elsewhere.
  absl::StatusOr<std::string> data_path = job.data.request.path.string();
  BELFRY_RETURN_IF_ERROR(TakeChiefs(cluster, "the data's path", data_path));
  const bool is_other_data = keys["data.path"] != *data_path;
  job.data.is_recalled = true;
  job.data.use = {.trains = trains,
                  .is_other_data = is_other_data,
                  .holds_out_more = (trains || !is_other_data) &&
                                    job.data.request.options.holdout > record.holdout};
  return absl::OkStatus();
}

absl::StatusOr<Dataset> OpenOwnSamples(const fs::path& folder, Job job, DataSplit split) {
  std::map<std::string, std::string> keys = KeysOfRun(folder, nullptr);
  job.data.request.path = keys["data.path"];
  job.data.dataset = job.data.request.path.empty() ? FindDataset(keys["data.dataset"]) : nullptr;
  job.data.record = std::make_shared<DataRecord>();
  BELFRY_RETURN_IF_ERROR(RecallData(folder, /*trains=*/false, nullptr, job));
  job.data.request.options.holdout = job.data.record->holdout;
  job.data.use.holds_out_more = false;
  return OpenSamples(job, split);
}

absl::Status NumberClassesAsInitialWeights(Job& job, const Cluster* cluster, Dataset& data) {
  std::deque<DataDecisions>& sources = job.data.record->sources;
  if (job.initial_weights.empty() || data.class_names.empty() || sources.empty()) {
    return absl::OkStatus();
  }
  fs::path folder = job.initial_weights;
  if (std::error_code error; !fs::is_directory(folder, error)) folder = folder.parent_path();
  BELFRY_ASSIGN_OR_RETURN(Names learnt, ClassNamesIn(folder, cluster));
  const std::set<std::string> known(learnt.begin(), learnt.end());
  const auto is_known = [&](const std::string& name) { return known.contains(name); };
  // A model that does not say how many classes it has is taken to have those of its data.
  const int64_t room = std::max(job.model.recipe->NumClasses(), std::ssize(data.class_names));
  if (learnt == data.class_names || std::ssize(learnt) > room ||
      !std::ranges::all_of(data.class_names, is_known)) {
    return absl::OkStatus();
  }
  Log(absl::StrCat("The classes keep the labels that they have in ",
                   (folder / kClassesName).string(), "."));
  sources[0].class_names = std::move(learnt);
  BELFRY_ASSIGN_OR_RETURN(data, OpenSamples(job, DataSplit::kTrain));
  return absl::OkStatus();
}

absl::Status StoreData(const Job& job, const Names& class_names, const fs::path& folder) {
  DataRecord record = *job.data.record;
  record.holdout = job.data.request.options.holdout;
  BELFRY_RETURN_IF_ERROR(WriteFileDurably(folder / kRecordName, FormatDataRecord(record)));
  // A resume keeps the names that are there.
  const Names listed = job.data.is_recalled ? ReadClassNames(folder).value_or(Names()) : Names();
  if (class_names.size() <= listed.size()) return absl::OkStatus();
  std::string text;
  for (size_t label = 0; label < class_names.size(); ++label) {
    BELFRY_ASSIGN_OR_RETURN(const std::string name,
                            ClassName(label < listed.size() ? listed[label] : class_names[label]));
    absl::StrAppend(&text, name, "\n");
  }
  return WriteFileDurably(folder / kClassesName, text);
}

absl::StatusOr<Names> ReadClassNames(const fs::path& folder) {
  return ClassNamesIn(folder, nullptr);
}

}  // namespace belfry::internal
