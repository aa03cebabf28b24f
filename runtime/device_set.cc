#include "belfry/runtime/device_set.h"

#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"

namespace belfry::internal {

DeviceSet::DeviceSet(const GraphData& graph, std::unique_ptr<Backend> backend, uint64_t seed)
    : graph_(graph), seed_(seed), backend_(std::move(backend)), host_(backend_->OpenHost()) {}

absl::Status DeviceSet::CatchUp() {
  if (drivers_ && nodes_seen_ == graph_.num_nodes() &&
      std::ssize(variables_) == graph_.num_variables()) {
    return absl::OkStatus();
  }
  BELFRY_RETURN_IF_ERROR(OpenNewDevices());
  while (std::ssize(variables_) < graph_.num_variables()) {
    const VariableInfo& variable = graph_.variable(static_cast<int>(variables_.size()));
    BELFRY_RETURN_IF_ERROR(WithContext(InitializeVariable(variable), variable.source.ToString(),
                                       ": variable ", Quoted(variable.name), " on ",
                                       variable.device));
  }
  return absl::OkStatus();
}

absl::Status DeviceSet::OpenNewDevices() {
  // With the first thing that is placed there.
  std::map<DeviceName, std::pair<SourceLine, std::string_view>> wanted;
  for (const OpenDevice& open : devices_) wanted.try_emplace(open.name);
  for (int id = nodes_seen_; id < graph_.num_nodes(); ++id) {
    const Node& node = graph_.node(id);
    wanted.try_emplace(node.device, node.source, node.name);
  }
  for (int id = static_cast<int>(variables_.size()); id < graph_.num_variables(); ++id) {
    const VariableInfo& variable = graph_.variable(id);
    wanted.try_emplace(variable.device, variable.source, variable.name);
  }
  DeviceList all;
  for (const auto& [name, user] : wanted) all.push_back(name);
  for (const auto& [name, user] : wanted) {
    if (indexes_.contains(name)) continue;
    absl::StatusOr<std::unique_ptr<Device>> device = backend_->Open(name, all);
    if (!device.ok()) {
      return WithContext(device.status(), user.first.ToString(), ": ", Quoted(user.second),
                         " is placed on ", name);
    }
    indexes_[name] = size();
    devices_.push_back({name, *std::move(device)});
  }
  if (!drivers_ || drivers_->size() < size()) {
    std::vector<Seat> seats(std::max(size(), 1));
    for (int index = 0; index < size(); ++index) seats[index] = device(index).seat();
    drivers_ = std::make_unique<ThreadPool>(std::move(seats));
  }
  nodes_seen_ = graph_.num_nodes();
  return absl::OkStatus();
}

absl::Status DeviceSet::InitializeVariable(const VariableInfo& variable) {
  const bool copy = variable.replica_of >= 0;
  // By name, so that the value does not depend on what else the graph holds.
  const uint64_t key = DeriveKey(DeriveKey(seed_, "variable"), variable.name);
  BELFRY_ASSIGN_OR_RETURN(Tensor value, copy ? Tensor::Allocate(variable.type)
                                             : Draw(variable.initial, variable.type, key));
  if (copy) BELFRY_RETURN_IF_ERROR(ReadVariable(variable.replica_of, value));
  BELFRY_ASSIGN_OR_RETURN(Buffer buffer, Upload(IndexOf(variable.device), value));
  variables_.push_back(std::move(buffer));
  return absl::OkStatus();
}

absl::Status DeviceSet::ReserveArena(int index, int64_t bytes) {
  OpenDevice& open = devices_[index];
  if (bytes <= open.arena_bytes) return absl::OkStatus();
  open.arena.reset();
  open.arena_bytes = 0;
  absl::StatusOr<Buffer> arena = open.device->Allocate(bytes);
  if (!arena.ok()) {
    return WithContext(arena.status(), "the plan needs ", bytes >> 20, " MiB on ", open.name);
  }
  open.arena = *std::move(arena);
  open.arena_bytes = bytes;
  return absl::OkStatus();
}

absl::Status DeviceSet::ReadVariable(int id, Tensor& value) const {
  return CopyNow(DeviceOfVariable(id), value.bytes().data(), variable(id), value.type().bytes());
}

absl::Status DeviceSet::WriteVariable(int id, const Tensor& value) const {
  return CopyNow(DeviceOfVariable(id), variable(id), value.bytes().data(), value.type().bytes());
}

absl::StatusOr<Buffer> DeviceSet::Upload(int index, const Tensor& value) const {
  BELFRY_ASSIGN_OR_RETURN(Buffer buffer, device(index).Allocate(value.type().bytes()));
  BELFRY_RETURN_IF_ERROR(CopyNow(index, buffer.get(), value.bytes().data(), value.type().bytes()));
  return buffer;
}

absl::Status DeviceSet::CopyNow(int index, void* to, const void* from, int64_t bytes) const {
  Stream& stream = device(index).stream();
  absl::Status status = stream.Copy(to, from, bytes);
  status.Update(stream.Synchronize());
  return WithContext(status, "copying on ", name(index));
}

}  // namespace belfry::internal
