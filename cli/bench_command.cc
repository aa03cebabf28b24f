// `belfry bench`.
#include <algorithm>
#include <chrono>
#include <fstream>

#include "absl/strings/str_format.h"
#include "belfry/backends/backends.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/bench/workloads/workloads.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/choices.h"
#include "belfry/jobs/job_devices.h"
#include "belfry/jobs/job_losses.h"
#include "belfry/reports/json_text.h"
#include "belfry/reports/profile_report.h"
#include "belfry/runtime/cluster/cluster.h"
#include "belfry/runtime/cluster/network.h"
#include "belfry/serving/export_file.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/output.h"

namespace belfry::internal {
namespace {

struct BenchArguments {
  std::string workload;
  int64_t towers = 0;  // 0 is two, or one for each of several processes.
  std::string devices;
  int64_t steps = 0;  // 0 leaves it to the workload.
  std::string dtype = "f32";
  std::string reduction = "auto";
  std::string wire = "f32";
  int64_t batch = 0;  // 0 leaves it to the workload.
  int64_t size = 128;
  int64_t memory_mib = 0;
  bool autotune = false;
  bool profile = false;
};

struct Figures {
  std::string workload;
  int64_t batch = 0;
  int64_t towers = 1;
  std::string dtype;
  int64_t steps = 0;
  double step_seconds = 0;
  std::chrono::duration<double> first_step;
  double memory = 0;
  int processes = 1;
  int64_t sent_bytes = 0;
};

absl::Status Print(const Figures& f) {
  return PrintResult(absl::StrFormat(
      R"({"workload": %s, "batch": %d, "towers": %d, "dtype": "%s", "steps": %d, "images_per_s": %.2f, )"
      R"("step_ms": %.3f, "first_step_s": %.3f, "peak_rss_mib": %.1f, "processes": %d, "sent_bytes_per_step": %d})"
      "\n",
      JsonText(f.workload), f.batch, f.towers, f.dtype, f.steps, f.batch / f.step_seconds,
      1000 * f.step_seconds, f.first_step.count(), f.memory, f.processes, f.sent_bytes));
}

// Not getrusage's figure, which counts the parent's memory from before exec.
absl::StatusOr<double> PeakResidentMib() {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kib) return kib / 1024;
  }
  return absl::UnavailableError("cannot read the peak memory from /proc/self/status");
}

absl::StatusOr<DeviceList> DevicesFor(const BenchArguments& arguments, int64_t batch_size,
                                      const Cluster* cluster) {
  const int usual = cluster != nullptr ? cluster->size() : 2;
  absl::StatusOr<DeviceList> devices = CpuDevices(arguments.towers > 0 ? arguments.towers : usual);
  if (!arguments.devices.empty()) devices = ParseDeviceList(arguments.devices);
  BELFRY_RETURN_IF_ERROR(WrongCall(devices.status()));
  if (std::ssize(*devices) <= batch_size) return devices;
  return WrongCall(Invalid(devices->size(), " towers are more than the ", batch_size,
                           " samples in a batch of ", arguments.workload));
}

SessionOptions SessionOptionsOf(const BenchArguments& arguments, const Cluster* cluster) {
  return {.gpu = {.autotune = arguments.autotune},
          .precision = Chosen<Precision>(kDtypeNames, arguments.dtype),
          .cluster = cluster,
          .mpi = {Chosen<MpiOptions::Reduction>(kReductionNames, arguments.reduction),
                  Chosen<bool>(kWireNames, arguments.wire)},
          .memory_mib = static_cast<double>(arguments.memory_mib)};
}

std::string DtypeInUse(const Session& session, const std::string& wanted) {
  return session.precision() == Precision::kFloat32 ? kDtypeNames[0] : wanted;
}

std::string TracePath(const std::string& name) { return "train_log/bench-" + name + ".trace.json"; }

// Floats are uniform in [-1, 1], and integers 1, which suits tokens, labels and masks.
Datapoint RandomInputs(const InputSpecs& inputs, int64_t batch, int64_t size) {
  RandomStream random(0);
  Datapoint tensors;
  for (const InputSpec& input : inputs) {
    Tensor values = Tensor::Full(kF32, WithKnownSizes(input.shape, batch, size), 1);
    for (float& value : values.values<float>())
      value = IsFloat(input.dtype) ? random.Uniform(-1, 1) : value;
    tensors.push_back(values.Cast(input.dtype));
  }
  return tensors;
}

// In one session, as a Predictor runs a call that is alone.
absl::Status BenchPredictor(const BenchArguments& arguments) {
  using Clock = std::chrono::steady_clock;
  const absl::StatusOr<DeviceList> devices =
      ParseDeviceList(arguments.devices.empty() ? "cpu:0" : arguments.devices);
  BELFRY_RETURN_IF_ERROR(WrongCall(devices.status()));
  if (arguments.towers > 1 || devices->size() > 1)
    return WrongCall(Invalid("the Predictor runs on one device"));
  const auto start = Clock::now();
  const absl::StatusOr<FrozenGraph> frozen = ReadExport(arguments.workload, devices->front());
  BELFRY_RETURN_IF_ERROR(WrongCallIfNotFound(frozen.status()));
  Session session = NewSession(frozen->graph, SessionOptionsOf(arguments, nullptr));
  BELFRY_RETURN_IF_ERROR(OpenDevices(session));
  const Datapoint inputs =
      RandomInputs(InputSpecsOf(*frozen), std::max<int64_t>(arguments.batch, 1), arguments.size);
  const RunRequest request = RequestFor(*frozen, inputs);
  Figures figures{
      .workload = arguments.workload,
      .batch = inputs.empty() || inputs[0].shape().rank() == 0 ? 1 : inputs[0].shape()[0],
      .steps = arguments.steps > 0 ? arguments.steps : 20};
  std::vector<double> times;
  for (int64_t call = -kWarmUpSteps; call < figures.steps; ++call) {
    const auto before = Clock::now();
    BELFRY_RETURN_IF_ERROR(session.Run(request).status());
    if (call == -kWarmUpSteps) figures.first_step = Clock::now() - start;
    if (call >= 0) times.push_back(std::chrono::duration<double>(Clock::now() - before).count());
  }
  figures.step_seconds = MedianOf(times);
  figures.dtype = DtypeInUse(session, arguments.dtype);
  BELFRY_ASSIGN_OR_RETURN(figures.memory, PeakResidentMib());
  if (arguments.profile) {
    session.StartProfile();
    for (int i = 0; i < kProfiledSteps; ++i) BELFRY_RETURN_IF_ERROR(session.Run(request).status());
    const std::string name = std::filesystem::path(arguments.workload).stem();
    BELFRY_RETURN_IF_ERROR(ReportProfile(session.StopProfile(), kProfiledSteps, TracePath(name)));
  }
  return Print(figures);
}

absl::Status RunBench(const BenchArguments& arguments, const Cluster* cluster) {
  if (std::filesystem::path(arguments.workload).has_extension()) return BenchPredictor(arguments);
  const absl::StatusOr<Workload> found = FindWorkload(arguments.workload);
  BELFRY_RETURN_IF_ERROR(WrongCall(found.status()));
  Workload workload = *found;
  if (arguments.batch > 0) workload.batch_size = arguments.batch;
  BELFRY_ASSIGN_OR_RETURN(const DeviceList devices,
                          DevicesFor(arguments, workload.batch_size, cluster));
  const Datapoint batch = RandomBatch(workload, devices);

  const auto start = std::chrono::steady_clock::now();
  const SessionOptions session = SessionOptionsOf(arguments, cluster);
  Trainer trainer = TrainerFor(workload, {.devices = devices, .session = session}, kOwnLine);
  BELFRY_RETURN_IF_ERROR(OpenDevices(trainer.session()));
  BELFRY_RETURN_IF_ERROR(trainer.Step(batch));
  const std::chrono::duration<double> first_step = std::chrono::steady_clock::now() - start;
  const int timed_steps = arguments.steps > 0 ? arguments.steps : workload.steps;
  BELFRY_ASSIGN_OR_RETURN(const double step, MedianStepSeconds(trainer, batch, kWarmUpSteps - 1,
                                                               timed_steps, workload.cycle));
  BELFRY_ASSIGN_OR_RETURN(const double memory, PeakResidentMib());
  const int64_t sent =
      cluster != nullptr ? cluster->network().bytes_sent() / (kWarmUpSteps + timed_steps) : 0;
  if (arguments.profile) {
    const int steps = std::max(std::min(kProfiledSteps, timed_steps), workload.cycle);
    trainer.session().StartProfile();
    for (int i = 0; i < steps; ++i) BELFRY_RETURN_IF_ERROR(trainer.Step(batch));
    if (!IsChief(cluster)) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(
        ReportProfile(trainer.session().StopProfile(), steps, TracePath(workload.name)));
  }
  if (!IsChief(cluster)) return absl::OkStatus();
  return Print({workload.name, workload.batch_size, std::ssize(devices),
                DtypeInUse(trainer.session(), arguments.dtype), timed_steps, step, first_step,
                memory, cluster != nullptr ? cluster->size() : 1, sent});
}

class BenchCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return {
        Required(TextFlag(
            "WORKLOAD", "",
            "mlp, dcgan28, wgan_gp28, dcgan64, srgan, stylegan2, resnet50, mobilenet, unet, "
            "gpt, lstm or embedding; or an export or ONNX file for the Predictor",
            arguments_.workload)),
        CountFlag("--towers", "2 by default", {1, DeviceName::kMaxIndex + 1}, arguments_.towers),
        Excluding({"--towers"},
                  TextFlag("--devices", "LIST", "One for each tower", arguments_.devices)),
        CountFlag("--steps", "To time, after three to warm up", {1, 10'000'000}, arguments_.steps),
        CountFlag("--batch", "In place of the workload's batch size", {1, 1 << 20},
                  arguments_.batch),
        CountFlag("--size", "Of a file's free heights, widths and lengths; 128 by default",
                  {1, 1 << 20}, arguments_.size),
        CountFlag("--memory-mib", "A limit for the temporaries on each device", {1, 1 << 30},
                  arguments_.memory_mib),
        SwitchFlag("--autotune", "Times the libraries' engines on a GPU", arguments_.autotune),
        ChoiceFlag("--dtype", kDtypeNames, "Of convolutions and products", arguments_.dtype),
        ChoiceFlag("--reduction", kReductionNames, "Between processes", arguments_.reduction),
        ChoiceFlag("--wire", kWireNames, "Of gradients between processes", arguments_.wire),
        SwitchFlag("--profile", "Times each op of some further steps", arguments_.profile)};
  }

  absl::Status Run(CommandContext& context) override {
    return RunBench(arguments_, context.cluster);
  }

 private:
  BenchArguments arguments_;
};

const CommandRegistration<BenchCommand> kBench({"bench", "Times a training step, or the Predictor",
                                                80,
                                                /*spans_processes=*/true});

}  // namespace
}  // namespace belfry::internal
