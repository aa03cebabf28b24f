// A model's Samples() is code, which no file can hold. But it nearly always reads pictures in some
// size, resizes and crops them with our augmentors, and scales each channel. So pictures of noise
// go through it: the augmentors say that they were applied, the scaling is fitted to what comes
// out, and the guess counts only if it reproduces every one of them.
#include "belfry/tasks/pictures/own_samples.h"

#include <algorithm>
#include <cmath>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/tasks/model_batches.h"

namespace belfry::internal {
namespace {

constexpr int64_t kProbes = 12;
constexpr double kTolerance = 1e-5;  // Of the range from black to white.

// A recipe may refuse an empty path, which a named data set has until it is fetched.
std::filesystem::path DataPathOf(const TaskModel& model) {
  return model.request.path.empty() ? "(pictures)" : model.request.path;
}

// Noise, in several sizes and proportions, and all larger than the model's input.
class Probes final : public DataSource {
 public:
  Probes(const TaskModel& model, const PictureFormat& format, bool has_labels)
      : format_(format),
        side_(std::max(
            {model.request.inputs[0].shape[1], model.request.inputs[0].shape[2], int64_t{32}})),
        classes_(has_labels ? std::max<int64_t>(model.num_classes, 1) : 0) {}

  int64_t size() const override { return kProbes; }

  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    RandomStream random(index);
    const int64_t height = side_ * 3 / 2 + random.Below(side_);
    Tensor noise(kU8, {height, side_ * 3 / 2 + random.Below(side_), 3});
    for (uint8_t& value : noise.values<uint8_t>()) value = random.Below(256);
    Datapoint sample(1);
    BELFRY_ASSIGN_OR_RETURN(sample[0], ToSample(noise, format_));
    const int64_t label = index * classes_ / kProbes;
    if (classes_ > 0) sample.push_back(Tensor::Scalar(label, kI32));
    return sample;
  }

 private:
  PictureFormat format_;
  int64_t side_;
  int64_t classes_;
};

absl::StatusOr<Datapoint> SampleAt(const DataFlow& flow, int64_t index) {
  BELFRY_ASSIGN_OR_RETURN(FlowEntry entry, flow.Get(index));
  if (!entry.value || entry.value->empty()) return Invalid("a probe is skipped");
  BELFRY_ASSIGN_OR_RETURN(entry.value->front(), ToInputType(entry.value->front(), kF32));
  return *std::move(entry.value);
}

// The line through each channel's darkest and lightest pixel of `plain`, and what became of them.
void FitScaling(const Tensor& plain, const Tensor& scaled, Preprocessing& found) {
  const int64_t channels = plain.shape()[-1];
  for (int64_t channel = 0; channel < channels; ++channel) {
    int64_t dark = channel;
    int64_t light = channel;
    for (int64_t i = channel; i < plain.num_elements(); i += channels) {
      if (plain.At(i) < plain.At(dark)) dark = i;
      if (plain.At(i) > plain.At(light)) light = i;
    }
    const double deviation =
        (plain.At(light) - plain.At(dark)) / 2 / (scaled.At(light) - scaled.At(dark));
    found.deviation.push_back(deviation);
    found.mean.push_back((plain.At(dark) + 1) / 2 - scaled.At(dark) * deviation);
  }
}

bool AreClose(const Tensor& first, const Tensor& second, const std::vector<double>& deviation) {
  if (first.shape() != second.shape()) return false;
  for (int64_t i = 0; i < first.num_elements(); ++i) {
    const double unit = deviation.empty() ? 0 : 1 / std::abs(deviation[i % deviation.size()]);
    if (!(std::abs(first.At(i) - second.At(i)) <= kTolerance * unit)) return false;
  }
  return true;
}

absl::StatusOr<Probed> Probe(const TaskModel& model, const Preprocessing& usual) {
  Probed found{usual};
  Preprocessing& guess = found.preprocessing;
  std::optional<DataFlow> probes;
  BELFRY_ASSIGN_OR_RETURN(
      const DataFlow own,
      ThroughOwnSamples(
          model, kProbes, [&](const std::filesystem::path& path, const DatasetOptions& options) {
            guess.format.image = options.format;
            found.reads_plainly = !probes && path == DataPathOf(model) &&
                                  options.class_names.empty() &&
                                  options.holdout == model.request.options.holdout;
            const bool has_labels =
                options.labels == LabelUse::kRequire ||
                (options.labels == LabelUse::kIfPresent && model.request.inputs.size() > 1);
            return probes.emplace(std::make_shared<Probes>(model, guess.format, has_labels));
          }));
  Datapoint first;
  {
    const AugmentTrace trace;
    BELFRY_ASSIGN_OR_RETURN(first, SampleAt(own, 0));
    guess.steps = trace.steps();
  }
  BELFRY_ASSIGN_OR_RETURN(const Datapoint plain, SampleAt(guess.Apply(*probes), 0));
  if (plain[0].shape() == first[0].shape() && !plain[0].SameBits(first[0])) {
    FitScaling(plain[0], first[0], guess);
  }

  const DataFlow replayed = guess.Apply(*probes);
  for (int64_t i = 0; i < kProbes; ++i) {
    BELFRY_ASSIGN_OR_RETURN(const Datapoint theirs, SampleAt(own, i));
    BELFRY_ASSIGN_OR_RETURN(const Datapoint ours, SampleAt(replayed, i));
    if (!AreClose(ours[0], theirs[0], guess.deviation)) return Invalid("it does more");
    found.reads_plainly &=
        ours.size() == theirs.size() && (ours.size() == 1 || AreClose(ours[1], theirs[1], {}));
  }
  return found;
}

}  // namespace

absl::StatusOr<DataFlow> ThroughOwnSamples(
    const TaskModel& model, int64_t count,
    const std::function<DataFlow(const std::filesystem::path&, const DatasetOptions&)>& open) {
  DataRequest request = model.request;
  bool is_opened = false;
  request.path = DataPathOf(model);
  request.cache_bytes = 0;
  request.options.split = DataSplit::kTest;
  request.options.test_part = [&](const std::filesystem::path& path,
                                  const DatasetOptions& options) {
    is_opened = true;
    return Dataset{.samples = open(path, options), .num_classes = 1};
  };
  BELFRY_ASSIGN_OR_RETURN(const Dataset data, model.recipe->Samples(request));
  if (is_opened && data.samples.size() == count) return data.samples;
  return Invalid("it gives other samples");
}

std::optional<Probed> ProbeOwnSamples(const TaskModel& model, const Preprocessing& usual) {
  const LogCapture quiet([](std::string_view) {});
  try {
    absl::StatusOr<Probed> found = Probe(model, usual);
    return found.ok() ? std::optional(*std::move(found)) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;  // The model's code never expected such pictures.
  }
}

}  // namespace belfry::internal
