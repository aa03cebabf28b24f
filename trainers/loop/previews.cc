// The callbacks that only show the model: samples and histograms.
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/formats/image.h"
#include "belfry/trainers/loop/callbacks_internal.h"

namespace belfry {
namespace {

// A look that the run can do without. All processes take it, and the chief keeps what it saw.
class Preview final : public internal::Inspection {
 public:
  using Action = std::function<absl::Status(TrainLoop&)>;

  Preview(std::string what, Action look, Action keep = nullptr)
      : what_(std::move(what)), look_(std::move(look)), keep_(std::move(keep)) {}

 private:
  static absl::Status Try(const Action& action, TrainLoop& loop) try {
    return action(loop);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::UnknownError(error.what());
  }

  absl::Status Look(TrainLoop& loop) override {
    BELFRY_RETURN_IF_ERROR(loop.CheckForSignal());
    absl::Status status = Try(look_, loop);
    // The other processes of a cluster may be waiting for this one in the middle of the look.
    if (loop.trainer().session().options().cluster != nullptr) BELFRY_RETURN_IF_ERROR(status);
    if (status.ok() && keep_ && loop.is_chief()) status = Try(keep_, loop);
    if (!status.ok() && !std::exchange(has_warned_, true)) {
      Log(absl::StrCat("Warning: the run goes on without ", what_, ": ", status.message()));
    }
    return absl::OkStatus();
  }

  std::string what_;
  Action look_;
  Action keep_;
  bool has_warned_ = false;
};

// Creates its folder.
std::filesystem::path SamplePath(const TrainLoop& loop, std::string_view extension) {
  const std::filesystem::path folder = loop.folder() / "samples";
  std::error_code reported_by_the_write;
  std::filesystem::create_directory(folder, reported_by_the_write);
  return folder / absl::StrCat("step-", absl::Dec(loop.step(), absl::kZeroPad7), extension);
}

}  // namespace

CallbackPtr SampleWriter(Inference inference, Datapoint batch, std::string name) {
  auto draw = [inference = std::move(inference), batch = std::move(batch),
               name]() -> absl::StatusOr<Tensor> {
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> images, inference.Run(batch, {name}));
    return TileImages(ToPixels(images[0]));
  };
  return SampleWriter(std::move(draw), std::move(name));
}

CallbackPtr SampleWriter(std::function<absl::StatusOr<Tensor>()> draw, std::string name) {
  const auto grid = std::make_shared<Tensor>();
  auto look = [grid, draw = std::move(draw)](TrainLoop&) -> absl::Status {
    BELFRY_ASSIGN_OR_RETURN(*grid, draw());
    return absl::OkStatus();
  };
  auto write = [grid, name = std::move(name)](TrainLoop& loop) -> absl::Status {
    BELFRY_RETURN_IF_ERROR(WritePng(SamplePath(loop, ".png"), *grid));
    loop.PutImage(name, std::exchange(*grid, {}));
    return absl::OkStatus();
  };
  return std::make_shared<Preview>("a grid of samples", std::move(look), std::move(write));
}

CallbackPtr SampleFileWriter(std::function<absl::StatusOr<std::string>()> draw,
                             std::string extension) {
  const auto content = std::make_shared<std::string>();
  auto look = [content, draw = std::move(draw)](TrainLoop&) -> absl::Status {
    BELFRY_ASSIGN_OR_RETURN(*content, draw());
    return absl::OkStatus();
  };
  auto write = [content, extension = std::move(extension)](TrainLoop& loop) {
    return internal::WriteFileDurably(SamplePath(loop, extension), std::exchange(*content, {}));
  };
  return std::make_shared<Preview>("a file of samples", std::move(look), std::move(write));
}

CallbackPtr WeightHistograms() {
  return std::make_shared<Preview>("histograms", [](TrainLoop& loop) -> absl::Status {
    for (const Variable& variable : loop.trainer().graph().variables()) {
      if (variable.role() != VariableRole::kTrainable || variable.primary() != variable) continue;
      BELFRY_ASSIGN_OR_RETURN(Tensor values, loop.trainer().session().Get(variable));
      loop.PutHistogram(variable.name(), std::move(values));
    }
    return absl::OkStatus();
  });
}

}  // namespace belfry
