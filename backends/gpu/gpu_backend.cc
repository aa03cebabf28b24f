#include "belfry/backends/gpu/gpu_backend.h"

#include <algorithm>
#include <map>
#include <set>

#include "belfry/backends/gpu/gpu_collective.h"
#include "belfry/backends/gpu/gpu_device.h"
#include "belfry/backends/gpu/kernels.h"
#include "belfry/base/status.h"

namespace belfry::internal::gpu {
namespace {

class GpuBackend final : public Backend {
 public:
  GpuBackend(std::string kind, DriverLoader load, const GpuOptions& options,
             std::unique_ptr<Backend> others)
      : kind_(std::move(kind)),
        load_(std::move(load)),
        options_(options),
        others_(std::move(others)) {}

  absl::StatusOr<std::unique_ptr<Device>> Open(const DeviceName& name,
                                               const DeviceList& all) override {
    if (name.kind != kind_) return others_->Open(name, all);
    for (const DeviceName& other : all) {
      if (other.kind != kind_ && other.kind != "cpu") return Invalid("it cannot work with ", other);
    }
    if (options_.devices_per_card < 1 || !(options_.timeout_seconds > 0)) {
      return Invalid("gpu.devices_per_card and gpu.timeout_seconds must be positive");
    }
    if (!driver_) {
      BELFRY_ASSIGN_OR_RETURN(driver_, load_());
    }
    const int gpu = name.index / options_.devices_per_card;
    if (const int gpus = driver_->CountGpus(); gpu >= gpus) {
      return absl::NotFoundError(absl::StrCat("there is no such device: this machine has ", gpus,
                                              gpus == 1 ? " card" : " cards"));
    }
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Device> device,
                            GpuDevice::Open(*driver_, gpu, options_));
    opened_.insert(device.get());
    return device;
  }

  bool HasKernel(const DeviceName& name, std::string_view composite) const override {
    return name.kind == kind_ ? Kernels().contains(composite) : others_->HasKernel(name, composite);
  }

  std::unique_ptr<Device> OpenHost() override { return others_->OpenHost(); }

  // Ranks that share a card, or are not all on one, fetch each other's tensors instead.
  std::unique_ptr<Collective> CreateCollective(std::span<Device* const> ranks) override {
    std::vector<GpuDevice*> ours;
    std::set<int> gpus;
    for (Device* rank : ranks) {
      if (!opened_.contains(rank)) continue;
      gpus.insert(ours.emplace_back(static_cast<GpuDevice*>(rank))->gpu_index());
    }
    if (ours.empty()) return others_->CreateCollective(ranks);
    if (gpus.size() < std::max<size_t>(ranks.size(), 2)) return nullptr;
    return NewCollective(*driver_, ours, nullptr, options_.timeout_seconds, connections_[ours]);
  }

  std::unique_ptr<Collective> JoinCollective(std::span<Device* const> ranks,
                                             Network& network) override {
    std::vector<GpuDevice*> members;
    for (Device* rank : ranks) {
      if (rank != nullptr && !opened_.contains(rank))
        return others_->JoinCollective(ranks, network);
      members.push_back(static_cast<GpuDevice*>(rank));
    }
    if (options_.devices_per_card > 1) return nullptr;
    return NewCollective(*driver_, members, &network, options_.timeout_seconds,
                         connections_[members]);
  }

 private:
  std::string kind_;
  DriverLoader load_;
  GpuOptions options_;
  std::unique_ptr<Backend> others_;
  std::shared_ptr<Driver> driver_;
  std::set<const Device*> opened_;
  std::map<std::vector<GpuDevice*>, std::weak_ptr<Connection>> connections_;
};

}  // namespace

std::unique_ptr<Backend> NewBackend(std::string kind, DriverLoader load, const GpuOptions& options,
                                    std::unique_ptr<Backend> others) {
  return std::make_unique<GpuBackend>(std::move(kind), std::move(load), options, std::move(others));
}

}  // namespace belfry::internal::gpu
