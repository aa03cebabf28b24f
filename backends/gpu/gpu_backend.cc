#include "belfry/backends/gpu/gpu_backend.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "belfry/backends/gpu/gpu_device.h"
#include "belfry/base/status.h"

namespace belfry::internal::gpu {
namespace {

// Connecting takes seconds, so the plans over the same devices share it.
struct Connection {
  std::shared_ptr<Communicator> communicator;
  std::atomic<bool> is_aborted = false;
};

class GpuCollective final : public Collective {
 public:
  GpuCollective(Driver& driver, std::vector<GpuDevice*> ranks, std::weak_ptr<Connection>& shared)
      : driver_(driver), ranks_(std::move(ranks)), shared_(shared) {}

  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const CollectiveSpec& spec,
                                                       int rank) override {
    if (!connection_) BELFRY_RETURN_IF_ERROR(Connect());
    Sequence sequence(ranks_[rank]->card());
    std::vector<Sequence::Slot> slots;
    for (const auto side : {&Sequence::Input, &Sequence::Output}) {
      for (int i = 0; i < std::ssize(spec.tensors); ++i) {
        slots.push_back((sequence.*side)(i, spec.tensors[i]));
      }
    }
    sequence.Add(connection_->communicator->Plan(spec, rank), std::move(slots));
    return std::move(sequence).Finish();
  }

  void Abort() override {
    if (connection_ && !connection_->is_aborted.exchange(true)) connection_->communicator->Abort();
  }

 private:
  absl::Status Connect() {
    if (auto known = shared_.lock(); known && !known->is_aborted) {
      connection_ = std::move(known);
      return absl::OkStatus();
    }
    std::vector<int> cards;
    for (const GpuDevice* rank : ranks_) cards.push_back(rank->card_index());
    BELFRY_ASSIGN_OR_RETURN(const std::shared_ptr<Communicator> communicator,
                            driver_.Connect(cards));
    for (GpuDevice* rank : ranks_) rank->Watch(communicator);
    shared_ = connection_ = std::make_shared<Connection>(communicator);
    return absl::OkStatus();
  }

  Driver& driver_;
  std::vector<GpuDevice*> ranks_;
  std::weak_ptr<Connection>& shared_;
  std::shared_ptr<Connection> connection_;
};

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
    const int card = name.index / options_.devices_per_card;
    if (const int cards = driver_->CountCards(); card >= cards) {
      return absl::NotFoundError(absl::StrCat("there is no such device: this machine has ", cards,
                                              cards == 1 ? " card" : " cards"));
    }
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Device> device,
                            GpuDevice::Open(*driver_, card, options_));
    opened_.insert(device.get());
    return device;
  }

  std::unique_ptr<Device> OpenHost() override { return others_->OpenHost(); }

  // Ranks that share a card, or are not all on one, fetch each other's tensors instead.
  std::unique_ptr<Collective> CreateCollective(std::span<Device* const> ranks) override {
    std::vector<GpuDevice*> ours;
    std::set<int> cards;
    for (Device* rank : ranks) {
      if (!opened_.contains(rank)) continue;
      cards.insert(ours.emplace_back(static_cast<GpuDevice*>(rank))->card_index());
    }
    if (ours.empty()) return others_->CreateCollective(ranks);
    if (cards.size() < std::max<size_t>(ranks.size(), 2)) return nullptr;
    return std::make_unique<GpuCollective>(*driver_, ours, connections_[ours]);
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
