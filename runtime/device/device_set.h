// A session's open devices, with the memory that outlives a plan: variables and arenas.
#ifndef BELFRY_RUNTIME_DEVICE_DEVICE_SET_H_
#define BELFRY_RUNTIME_DEVICE_DEVICE_SET_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "belfry/graph/graph_data.h"
#include "belfry/runtime/cluster/network.h"
#include "belfry/runtime/device/device.h"
#include "belfry/runtime/device/feed_staging.h"

namespace belfry::internal {

// In place of a device's index: where feeds, results and constants are.
inline constexpr int kHost = -1;
// Indexes from here on are of other processes' devices. They leave a plan before it is partitioned.
inline constexpr int kFirstRemote = 1 << 20;

class DeviceSet {
 public:
  // `network` is null in a job of one process.
  DeviceSet(const GraphData& graph, std::unique_ptr<Backend> backend, uint64_t seed,
            Network* network);

  // Opens the devices and initializes the variables that the graph has gained since the last call.
  absl::Status CatchUp();

  int size() const { return static_cast<int>(devices_.size()); }
  int IndexOf(const DeviceName& name) const { return indexes_.at(name); }
  const DeviceName& name(int index) const {
    return IsRemote(index) ? remote_[index - kFirstRemote] : devices_[index].name;
  }
  Device& device(int index) const { return *devices_[index].device; }
  Device& host() const { return *host_; }
  Backend& backend() const { return *backend_; }
  Network* network() const { return network_; }
  bool Knows(const DeviceName& name) const { return indexes_.contains(name); }
  static bool IsRemote(int index) { return index >= kFirstRemote; }
  // The rest need a network. The devices of each kind go to the processes in contiguous blocks.
  int ProcessOf(const DeviceName& name) const;
  int ProcessOf(int index) const { return ProcessOf(name(index)); }
  // A device in host memory, for what this process sends and receives.
  int relay() const { return relay_; }

  // Null if the backend has none for these devices.
  std::unique_ptr<Collective> CreateCollective(std::span<const int> ranks) const;

  // One thread for each device.
  ThreadPool& drivers() const { return *drivers_; }

  bool OnHost(int index) const { return index == kHost || device(index).shares_host_memory(); }
  // By its name, so that all processes of a job agree, whichever holds it.
  bool IsGpu(int index) const {
    return index != kHost && name(index).kind != "cpu" && name(index).kind != kRelayKind;
  }
  bool has_gpus() const { return counts_.size() > counts_.count("cpu"); }
  // Whether kernels on `device` can reach the memory of `owner`, which may be kHost.
  bool CanRead(int device, int owner) const {
    return device == owner || (OnHost(device) && OnHost(owner));
  }
  // Whose stream makes a copy: only a device with memory of its own can reach that.
  int Copier(int to, int from) const { return OnHost(to) && !OnHost(from) ? from : to; }

  // Plans take turns in one arena, which grows to suit the largest.
  absl::Status ReserveArena(int index, int64_t bytes);
  std::byte* arena(int index) const { return devices_[index].arena.get(); }
  int64_t arena_bytes(int index) const {
    return devices_[index].arena ? devices_[index].arena_bytes : 0;
  }
  // Makes room on the GPUs between runs. False if there was nothing to release.
  bool ReleaseGpuArenas();
  // Called before an arena is freed, for whatever holds its addresses.
  void BeforeArenaMoves(std::function<void()> forget) { forget_addresses_ = std::move(forget); }

  // Of a device with memory of its own.
  FeedStaging& feed_staging(int index) const { return *devices_[index].feed_staging; }
  EngineChoices& engine_choices() { return engine_choices_; }

  int DeviceOfVariable(int id) const { return IndexOf(graph_.variable(id).device); }
  std::byte* variable(int id) const { return variables_[id].get(); }
  // `value` has the type of the variable, which this process holds.
  absl::Status ReadVariable(int id, Tensor& value) const;
  absl::Status WriteVariable(int id, const Tensor& value) const;

  // A copy of `value` on the device.
  absl::StatusOr<Buffer> Upload(int index, const Tensor& value) const;

 private:
  static constexpr char kRelayKind[] = "host";

  struct OpenDevice {
    DeviceName name;
    std::unique_ptr<Device> device;
    std::unique_ptr<FeedStaging> feed_staging;
    Buffer arena;
    int64_t arena_bytes = 0;  // It comes back at this size after a release.
  };

  absl::Status OpenNewDevices();
  bool IsOurs(const DeviceName& name) const {
    return network_ == nullptr || ProcessOf(name) == network_->rank();
  }
  DeviceName NameOnThisHost(const DeviceName& name) const;
  void ChooseRelay();
  absl::Status InitializeVariable(const VariableInfo& variable);
  absl::Status CopyNow(int index, void* to, const void* from, int64_t bytes) const;

  const GraphData& graph_;
  uint64_t seed_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Device> host_;
  std::vector<OpenDevice> devices_;
  std::map<DeviceName, int> indexes_;
  Network* network_;
  std::vector<DeviceName> remote_;
  std::map<std::string, int> counts_;  // By kind, when it was first seen.
  int relay_ = kHost;
  std::vector<Buffer> variables_;  // Null for another process's.
  std::unique_ptr<ThreadPool> drivers_;
  int nodes_seen_ = 0;
  std::function<void()> forget_addresses_;
  EngineChoices engine_choices_;
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_DEVICE_DEVICE_SET_H_
