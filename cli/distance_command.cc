// `belfry distance`.
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/data/dataset.h"
#include "belfry/jobs/job_devices.h"
#include "belfry/tasks/pictures/score.h"
#include "belfry/tasks/printed_scores.h"

namespace belfry::internal {
namespace {

// At their own sizes. Of data with a test part, the other one.
absl::StatusOr<DataFlow> OpenPictures(const char* role, const std::string& path) {
  const absl::StatusOr<Dataset> data = OpenDataset(path, {.labels = LabelUse::kIgnore});
  if (!data.ok()) return WrongCallIfNotFound(data.status());
  Log(absl::StrCat(role, ": ", data->description, " from ", path, "."));
  return data->samples;
}

class DistanceCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return {
        Required(TextFlag("REAL", "", "Pictures, in any form that --data takes", real_)),
        Required(TextFlag("MADE", "", "Those to compare with them", made_)),
        TextFlag("--features", "NETWORK",
                 "What the distances are over: weights, an ONNX file, a run, or pixels", features_),
        CountFlag("--count", "Takes at most so many of each; 50,000 by default", {2, 1'000'000},
                  count_),
        DevicesFlag(run_)};
  }

  absl::Status Run(CommandContext&) override {
    BELFRY_ASSIGN_OR_RETURN(const DeviceList devices, ChooseDevices(run_.overrides));
    BELFRY_ASSIGN_OR_RETURN(const DataFlow real, OpenPictures("Real", real_));
    BELFRY_ASSIGN_OR_RETURN(const DataFlow made, OpenPictures("Made", made_));
    BELFRY_ASSIGN_OR_RETURN(const Scores scores,
                            ComparePictures(real, made, features_, count_, devices[0]));
    return PrintScores(scores);
  }

 private:
  std::string real_;
  std::string made_;
  std::string features_;
  int64_t count_ = 50'000;
  RunArguments run_;  // For its devices.
};

const CommandRegistration<DistanceCommand> kDistance({"distance", "Compares two sets of pictures",
                                                      35});

}  // namespace

}  // namespace belfry::internal
