#include "belfry/runtime/device/device_set.h"

#include <algorithm>
#include <ranges>

#include "belfry/base/fill_random.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/initial_value_internal.h"

namespace belfry::internal {
namespace {

// A large table is drawn in pieces, so that it never exists twice.
constexpr int64_t kPiece = 1 << 20;

bool IsDrawnInPieces(const VariableInfo& variable) {
  using enum InitialValue::Kind;
  return variable.type.dtype == kF32 && variable.type.shape.num_elements() > kPiece &&
         (variable.initial.kind == kNormal || variable.initial.kind == kUniform);
}

// What Draw() gives from the element `first` on.
absl::StatusOr<Tensor> DrawPiece(const VariableInfo& variable, uint64_t key, int64_t first) {
  const TensorType type = {kF32, {std::min(kPiece, variable.type.shape.num_elements() - first)}};
  InitialValue piece = variable.initial;
  BELFRY_ASSIGN_OR_RETURN(piece.values, Tensor::Allocate(type));
  FillRandom(
      piece.kind == InitialValue::Kind::kNormal ? Distribution::kNormal : Distribution::kUniform,
      key, 0, first, piece.values.values<float>());
  piece.kind = InitialValue::Kind::kValues;
  return Draw(piece, type, key);
}

}  // namespace

DeviceSet::DeviceSet(const GraphData& graph, std::unique_ptr<Backend> backend, uint64_t seed,
                     Network* network)
    : graph_(graph),
      seed_(seed),
      backend_(std::move(backend)),
      host_(backend_->OpenHost()),
      network_(network) {}

int DeviceSet::ProcessOf(const DeviceName& name) const {
  const int processes = network_->size();
  const int devices = std::max(counts_.at(name.kind), processes);
  return std::min(name.index * processes / devices, processes - 1);
}

// The processes of one host count its devices from 0, and so take different GPUs.
DeviceName DeviceSet::NameOnThisHost(const DeviceName& name) const {
  if (network_ == nullptr) return name;
  DeviceName local{name.kind, 0};
  for (int index = 0; index < name.index; ++index) {
    if (network_->SharesGpusWith(ProcessOf({name.kind, index}))) ++local.index;
  }
  return local;
}

void DeviceSet::ChooseRelay() {
  relay_ = 0;
  while (relay_ < size() && !OnHost(relay_)) ++relay_;
  if (relay_ == size()) devices_.push_back({{kRelayKind, network_->rank()}, backend_->OpenHost()});
}

std::unique_ptr<Collective> DeviceSet::CreateCollective(std::span<const int> ranks) const {
  std::vector<Device*> members;
  for (const int index : ranks) members.push_back(&device(index));
  return backend_->CreateCollective(members);
}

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
  for (const auto& [name, index] : indexes_) wanted.try_emplace(name);
  for (int id = nodes_seen_; id < graph_.num_nodes(); ++id) {
    const Node& node = graph_.node(id);
    wanted.try_emplace(node.device, node.source, node.name);
  }
  for (int id = static_cast<int>(variables_.size()); id < graph_.num_variables(); ++id) {
    const VariableInfo& variable = graph_.variable(id);
    wanted.try_emplace(variable.device, variable.source, variable.name);
  }
  for (const auto& [name, user] : wanted | std::views::reverse) {
    counts_.try_emplace(name.kind, name.index + 1);
  }
  DeviceList all;
  for (const auto& [name, user] : wanted) {
    if (IsOurs(name)) all.push_back(NameOnThisHost(name));
  }
  for (const auto& [name, user] : wanted) {
    if (indexes_.contains(name)) continue;
    if (!IsOurs(name)) {
      indexes_[name] = kFirstRemote + static_cast<int>(remote_.size());
      remote_.push_back(name);
      continue;
    }
    absl::StatusOr<std::unique_ptr<Device>> device = backend_->Open(NameOnThisHost(name), all);
    if (!device.ok()) {
      return WithContext(device.status(), user.first.ToString(), ": ", Quoted(user.second),
                         " is placed on ", name);
    }
    auto staging =
        (*device)->shares_host_memory() ? nullptr : std::make_unique<FeedStaging>(**device);
    devices_.push_back({name, *std::move(device), std::move(staging)});
    indexes_[name] = size() - 1;
  }
  if (network_ != nullptr && relay_ == kHost) ChooseRelay();
  if (!drivers_ || drivers_->size() < size()) {
    std::vector<CoreBinding> bindings(std::max(size(), 1));
    for (int index = 0; index < size(); ++index) bindings[index] = device(index).binding();
    drivers_ = std::make_unique<ThreadPool>(std::move(bindings));
  }
  nodes_seen_ = graph_.num_nodes();
  return absl::OkStatus();
}

absl::Status DeviceSet::InitializeVariable(const VariableInfo& variable) {
  if (!IsOurs(variable.device)) {
    variables_.emplace_back();
    return absl::OkStatus();
  }
  const VariableInfo& primary =
      variable.replica_of >= 0 ? graph_.variable(variable.replica_of) : variable;
  const bool copy = &primary != &variable && IsOurs(primary.device);
  // By name, so that the value does not depend on what else the graph holds.
  const uint64_t key = DeriveKey(DeriveKey(seed_, "variable"), primary.name);
  if (!copy && IsDrawnInPieces(primary)) {
    const int device = IndexOf(variable.device);
    BELFRY_ASSIGN_OR_RETURN(Buffer buffer, this->device(device).Allocate(variable.type.bytes()));
    for (int64_t first = 0; first < variable.type.shape.num_elements(); first += kPiece) {
      BELFRY_ASSIGN_OR_RETURN(const Tensor piece, DrawPiece(primary, key, first));
      BELFRY_RETURN_IF_ERROR(CopyNow(device, buffer.get() + first * sizeof(float),
                                     piece.bytes().data(), piece.type().bytes()));
    }
    variables_.push_back(std::move(buffer));
    return absl::OkStatus();
  }
  BELFRY_ASSIGN_OR_RETURN(Tensor value, copy ? Tensor::Allocate(variable.type)
                                             : Draw(primary.initial, variable.type, key));
  if (copy) BELFRY_RETURN_IF_ERROR(ReadVariable(variable.replica_of, value));
  BELFRY_ASSIGN_OR_RETURN(Buffer buffer, Upload(IndexOf(variable.device), value));
  variables_.push_back(std::move(buffer));
  return absl::OkStatus();
}

absl::Status DeviceSet::ReserveArena(int index, int64_t bytes) {
  OpenDevice& open = devices_[index];
  bytes = std::max(bytes, open.arena_bytes);
  if (bytes == 0 || (open.arena && bytes == open.arena_bytes)) return absl::OkStatus();
  if (forget_addresses_) forget_addresses_();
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

bool DeviceSet::ReleaseGpuArenas() {
  bool released = false;
  for (int index = 0; index < size(); ++index) {
    if (OnHost(index) || !devices_[index].arena) continue;
    if (forget_addresses_) forget_addresses_();
    devices_[index].arena.reset();
    released = true;
  }
  return released;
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
