#include "belfry/jobs/tower_keys.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_join.h"
#include "belfry/backends/backends.h"
#include "belfry/backends/gpu_count.h"
#include "belfry/base/status.h"
#include "belfry/jobs/choices.h"
#include "belfry/runtime/cluster/agreement.h"
#include "belfry/trainers/batch_split.h"

namespace belfry::internal {
namespace {

// In the order of their enums.
const std::vector<std::string> kReplications = {"shared", "copied"};
const std::vector<std::string> kAggregations = {"costs", "gradients", "async"};
const std::vector<std::string> kSchedules = {"simultaneous", "alternating"};

GpuOptions ReadGpuOptions(const Config& section) {
  const GpuOptions usual;
  return {.tf32 = section.Has("tf32") ? std::optional(section.Flag("tf32", false)) : usual.tf32,
          .deterministic = section.Flag("deterministic", usual.deterministic),
          .graphs = section.Flag("graphs", usual.graphs),
          .devices_per_card = static_cast<int>(section.Integer("devices_per_card", 1, {1, 64})),
          .timeout_seconds = section.Number("timeout_seconds", usual.timeout_seconds, {1}),
          .autotune = section.Flag("autotune", usual.autotune)};
}

MpiOptions ReadMpiOptions(const Config& section) {
  return {.reduction = Chosen<MpiOptions::Reduction>(kReductionNames,
                                                     section.Choice("reduction", kReductionNames)),
          .bfloat16_wire = Chosen<bool>(kWireNames, section.Choice("wire", kWireNames)),
          .timeout_seconds = section.Number("timeout_seconds", MpiOptions().timeout_seconds, {1})};
}

DeviceList ReadNamedDevices(const Config& top) {
  DeviceList named;
  for (const std::string& text : top.Texts("devices", {})) {
    const absl::StatusOr<DeviceName> device = DeviceName::Parse(text);
    if (device.ok()) {
      named.push_back(*device);
    } else {
      top.Refuse("devices", absl::StrCat("is wrong: ", device.status().message()));
    }
  }
  return named;
}

// With less to do than 64 samples, or fewer that hold half a million values, a card mostly waits
// for its launches and for the others.
int64_t GpusKeptBusy(const TowerDefaults& defaults) {
  constexpr int64_t kEnoughSamples = 64;
  constexpr int64_t kEnoughValues = 1 << 19;
  constexpr int64_t kUnknownSize = 256;
  double values = 1;
  for (const InputSpec& input : defaults.inputs) {
    double own = 1;
    for (int axis = 1; axis < input.shape.rank(); ++axis) {
      own *= static_cast<double>(input.shape[axis] == kAny ? kUnknownSize : input.shape[axis]);
    }
    values += own;
  }
  const auto least = static_cast<int64_t>(std::ceil(kEnoughValues / values));
  return std::max<int64_t>(defaults.batch_size / std::min(least, kEnoughSamples), 1);
}

int64_t ReadTowerCount(const Config& top, const TowerDefaults& defaults, int64_t named) {
  const int processes = defaults.cluster != nullptr ? defaults.cluster->size() : 1;
  const int64_t usual = defaults.towers > 0 ? defaults.towers
                        : named > 0
                            ? named
                            : std::min<int64_t>(defaults.gpus.value_or(0), GpusKeptBusy(defaults));
  const int64_t towers =
      top.Integer("towers", std::max<int64_t>(usual, processes), {1, DeviceName::kMaxIndex + 1});
  const auto refuse = [&](const auto&... why) {
    top.Refuse("towers", absl::StrCat("is ", towers, why...));
  };
  if (towers < named)
    refuse(", which leaves some of the ", named, " devices idle; name fewer with --devices");
  if (towers > defaults.batch_size) {
    refuse(", but batch_size is ", defaults.batch_size, "; each tower needs at least one sample");
  }
  if (towers < processes)
    refuse(", but each of the ", processes, " processes needs one; see --towers");
  if (named > 0 && named < processes) {
    top.Refuse("devices", absl::StrCat("names ", named, " for ", processes,
                                       " processes; they are numbered across the job"));
  }
  return towers;
}

}  // namespace

absl::StatusOr<int> CountGpusOfJob(const Cluster* cluster) {
  if (cluster == nullptr) return FindGpus();
  Network& network = cluster->network();
  int rivals = 0;
  for (int process = 0; process < network.size(); ++process)
    rivals += network.SharesGpusWith(process) ? 1 : 0;
  const absl::StatusOr<int> cards = FindGpus();
  // With too few cards each process still asks for one, which names the lack.
  const int share = cards.ok() ? std::max(*cards / rivals, std::min(*cards, 1)) : -1;
  BELFRY_ASSIGN_OR_RETURN(const std::vector<int64_t> shares,
                          AllGather(network, "counting GPUs", share));
  BELFRY_RETURN_IF_ERROR(cards.status());
  const auto least = std::ranges::min_element(shares);
  if (*least >= 0) return *least * network.size();
  return absl::FailedPreconditionError(
      absl::StrCat("the NVIDIA driver of rank ", least - shares.begin(), " cannot be used"));
}

TrainerOptions ReadTowerKeys(const Config& top, const TowerDefaults& defaults) {
  DeviceList named = ReadNamedDevices(top);
  const int64_t towers = ReadTowerCount(top, defaults, std::ssize(named));
  TrainerOptions options{.devices = CpuDevices(towers), .batch_size = defaults.batch_size};
  SessionOptions& session = options.session;
  session.precision = Chosen<Precision>(kDtypeNames, top.Choice("dtype", kDtypeNames));
  session.gpu = ReadGpuOptions(top.Section("gpu"));
  session.mpi = ReadMpiOptions(top.Section("mpi"));
  session.cluster = defaults.cluster;
  if (named.empty() && !defaults.gpus.ok()) {
    top.Refuse("devices", absl::StrCat("must name CPUs, as --devices cpu:0,cpu:1 does, since ",
                                       defaults.gpus.status().message()));
  }
  const int64_t gpus = named.empty() ? defaults.gpus.value_or(0) * session.gpu.devices_per_card : 0;
  for (int i = 0; i < std::min(gpus, towers); ++i) named.push_back({"gpu", i});
  for (int64_t i = 0, count = std::ssize(named); i < towers && count > 0; ++i) {
    // A process's towers are neighbours, so that it loads one stretch of each batch.
    options.devices[i] = named[defaults.cluster != nullptr ? i * count / towers : i % count];
  }

  const Config section = top.Section("trainer");
  options.replication =
      Chosen<Replication>(kReplications, section.Choice("replication", kReplications));
  options.aggregation =
      Chosen<Aggregation>(kAggregations, section.Choice("aggregation", kAggregations));
  options.schedule = Chosen<Schedule>(kSchedules, section.Choice("schedule", kSchedules));
  session.threads_per_device = section.Integer("threads_per_device", 0, {0, 1024});
  return options;
}

std::string DescribeDevices(const TrainerOptions& options) {
  constexpr size_t kMaxListed = 8;
  const std::set<DeviceName> devices(options.devices.begin(), options.devices.end());
  const std::string names = devices.size() <= kMaxListed
                                ? absl::StrJoin(devices, ", ")
                                : absl::StrCat(devices.size(), " devices from ", *devices.begin(),
                                               " to ", *devices.rbegin());
  const std::optional<bool> tf32 = HasGpus(options.devices) ? options.session.gpu.tf32 : false;
  const char* const precision =
      options.session.precision == Precision::kBFloat16           ? "bfloat16 mixed with float32"
      : options.session.precision == Precision::kEmulatedBFloat16 ? "emulated bfloat16"
      : !tf32 ? "float32 with TF32 for convolutions"
      : *tf32 ? "float32 with TF32 for convolutions and matrix products"
              : "float32";
  return absl::StrCat(names, ", in ", precision);
}

}  // namespace belfry::internal
