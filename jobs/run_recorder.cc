#include "belfry/jobs/run_recorder.h"

#include <algorithm>

#include "absl/crc/crc32c.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/formats/elements.h"
#include "belfry/jobs/graph_changes.h"
#include "belfry/jobs/run_data.h"
#include "belfry/trainers/loop/run_folder_internal.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr char kValidationKey[] = "validation/fingerprint";

absl::Status WriteConfig(const ConfigNode& config, const fs::path& folder) {
  return WriteFileDurably(
      folder / kConfigName,
      absl::StrCat(kConfigHeading, " `belfry train config.yaml --resume` goes on with this run.\n",
                   FormatYaml(config)));
}

class Pretrained final : public Callback {
 public:
  explicit Pretrained(const Job& job) : job_(job) {}

  absl::Status AfterStep(TrainLoop& loop) override {
    if (loop.step() != job_.pretrain_steps) return absl::OkStatus();
    Checkpoint checkpoint{.step = loop.step(), .seed = job_.loop.seed};
    BELFRY_ASSIGN_OR_RETURN(checkpoint.variables, CopyVariables(loop.trainer().session()));
    if (!loop.is_chief()) return absl::OkStatus();
    const fs::path path = loop.folder() / "pretrained.safetensors";
    const auto is_same = [](const auto& a, const auto& b) { return a.second.SameBits(b.second); };
    if (const absl::StatusOr<Checkpoint> old = ReadCheckpoint(path);
        old.ok() && !std::ranges::equal(old->variables, checkpoint.variables, is_same)) {
      BELFRY_ASSIGN_OR_RETURN(const fs::path aside, SetAside(path));
      Log(absl::StrCat("The weights of the earlier pre-training are now in ", aside.string(), "."));
    }
    BELFRY_RETURN_IF_ERROR(WriteCheckpoint(path, checkpoint));
    Log(absl::StrCat("Pre-training is done; its weights are kept in ", path.string(), "."));
    return absl::OkStatus();
  }

 private:
  const Job& job_;
};

class FingerprintKeeper final : public Callback {
 public:
  explicit FingerprintKeeper(double fingerprint) : fingerprint_(fingerprint) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    loop.Remember(kValidationKey, 0) = fingerprint_;
    return absl::OkStatus();
  }

 private:
  double fingerprint_;
};

// Of the count and of the first and the last sample, so that data that was only moved keeps it.
double Fingerprint(const Job& job, const DataFlow& samples) {
  absl::crc32c_t sum =
      absl::ComputeCrc32c(absl::StrCat(samples.size(), " ", job.validation.averaged_weights));
  if (job.validation.distances > 0)
    sum = absl::ExtendCrc32c(sum,
                             absl::StrCat(job.validation.distances, " ", job.validation.features));
  for (const int64_t position : {int64_t{0}, samples.size() - 1}) {
    const FlowEntry entry = samples.Get(position).value_or(FlowEntry());
    for (const Tensor& tensor : entry.value.value_or(Datapoint())) {
      sum = absl::ExtendCrc32c(sum, BytesOf(tensor));
    }
  }
  return static_cast<uint32_t>(sum);
}

}  // namespace

RunRecorder::RunRecorder(const Job& job, const Dataset& data, Console& console, bool keeps_graph)
    : job_(job),
      data_(data),
      console_(console),
      keeps_graph_(keeps_graph),
      is_as_built_(!job.stored_graph || IsAsBuilt(*job.stored_graph)) {}

absl::Status RunRecorder::Begin(TrainLoop& loop) {
  const fs::path folder = loop.folder();
  BELFRY_RETURN_IF_ERROR(console_.RecordTo(folder / "log.txt"));
  has_begun_ = true;
  BELFRY_RETURN_IF_ERROR(StoreData(job_, data_.class_names, folder));
  BELFRY_RETURN_IF_ERROR(WriteConfig(job_.config, folder));
  if (is_as_built_) MarkAsBuilt(loop.trainer().graph());
  if (!keeps_graph_) return absl::OkStatus();
  BELFRY_ASSIGN_OR_RETURN(const fs::path aside, SetAside(folder / kGraphName));
  Log(absl::StrCat("The run goes on with other ops than it had up to step ", loop.step(),
                   ". That graph is now ", aside.string(), ", which --graph takes."));
  return absl::OkStatus();
}

CallbackPtr PretrainedSaver(const Job& job) { return std::make_shared<Pretrained>(job); }

CallbackPtr ValidationFingerprint(const Job& job, const DataFlow& samples,
                                  Checkpoint* resume_point) {
  const double fingerprint = Fingerprint(job, samples);
  if (resume_point != nullptr && resume_point->state.contains(kValidationKey) &&
      resume_point->state.at(kValidationKey) != fingerprint) {
    const size_t records = std::erase_if(resume_point->state, [](const auto& entry) {
      const std::string& key = entry.first;
      return key.find("/test/") != std::string::npos &&
             (key.ends_with("/best") || key.ends_with("/stale"));
    });
    if (records > 0) Log("Validation has other samples or weights now, so its watches start anew.");
  }
  return std::make_shared<FingerprintKeeper>(fingerprint);
}

}  // namespace belfry::internal
