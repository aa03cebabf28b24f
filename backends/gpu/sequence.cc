#include "belfry/backends/gpu/sequence.h"

#include <algorithm>
#include <limits>

#include "belfry/base/status.h"

namespace belfry::internal::gpu {
namespace {

constexpr int64_t kAlignment = 256;
constexpr int64_t kMaxTensorElements = std::numeric_limits<int32_t>::max();

class FillProgram final : public Program {
 public:
  explicit FillProgram(uint8_t byte) : byte_(byte) {}

  absl::Status Launch(DriverStream& stream, std::span<const Operand> operands) override {
    return stream.Fill(operands[0].address, byte_, operands[0].bytes);
  }

 private:
  uint8_t byte_;
};

class CopyProgram final : public Program {
 public:
  absl::Status Launch(DriverStream& stream, std::span<const Operand> operands) override {
    const int64_t bytes = std::min(operands[0].bytes, operands[1].bytes);
    if (bytes == 0 || operands[0].address == operands[1].address) return absl::OkStatus();
    return stream.Copy(operands[1].address, operands[0].address, bytes);
  }
};

absl::Status CopyAndWait(Gpu& gpu, void* to, std::span<const std::byte> from) {
  BELFRY_ASSIGN_OR_RETURN(const std::unique_ptr<DriverStream> stream, gpu.NewStream());
  BELFRY_RETURN_IF_ERROR(stream->Copy(to, from.data(), std::ssize(from)));
  return Drain(gpu, *stream);
}

}  // namespace

Slot Sequence::OfTensor(Slot::Home home, int index, const TensorType& type, Storage storage) {
  if (type.shape.num_elements() > kMaxTensorElements) {
    Fail(Invalid("a tensor on a GPU must have fewer than 2^31 elements, unlike ", type));
  }
  const Element element = ElementOf(type.dtype, storage);
  return {home, index, element, type.shape.num_elements() * SizeOf(element),
          home == Slot::Home::kOutput};
}

Slot Sequence::Input(int index, const TensorType& type) {
  return OfTensor(Slot::Home::kInput, index, type, storages_.input(index));
}

Slot Sequence::Output(int index, const TensorType& type) {
  return OfTensor(Slot::Home::kOutput, index, type, storages_.output(index));
}

Slot Sequence::Scratch(Element element, int64_t count) {
  const Slot slot = {Slot::Home::kScratch, scratch_bytes_, element, count * SizeOf(element)};
  scratch_bytes_ += RoundUp(slot.bytes, kAlignment);
  return slot;
}

Slot Sequence::Keep(absl::StatusOr<Buffer> buffer, Element element, int64_t bytes) {
  Fail(buffer.status());
  void* const address = buffer.ok() ? buffers_.emplace_back(*std::move(buffer)).get() : nullptr;
  return {Slot::Home::kFixed, 0, element, bytes, false, address};
}

Slot Sequence::Upload(std::span<const std::byte> table, Element element) {
  const Slot slot = Keep(gpu_->Allocate(std::ssize(table)), element, std::ssize(table));
  if (status_.ok()) Fail(CopyAndWait(*gpu_, slot.address, table));
  return slot;
}

Slot Sequence::Pinned(Element element, int64_t count) {
  const int64_t bytes = count * SizeOf(element);
  const Slot slot = Keep(gpu_->AllocatePinned(bytes), element, bytes);
  if (slot.address) std::fill_n(static_cast<std::byte*>(slot.address), slot.bytes, std::byte{0});
  return slot.Written();
}

void Sequence::Add(KernelCode code, std::vector<Slot> slots) {
  if (code.blocks == 0) return;
  if (code.blocks > kMaxTensorElements) return Fail(Invalid("it needs 2^31 blocks or more"));
  code.operands = static_cast<int>(slots.size());
  calls_.push_back({std::move(code), nullptr, std::move(slots)});
}

void Sequence::AddFill(const Slot& slot, uint8_t byte) {
  calls_.push_back({std::nullopt, std::make_unique<FillProgram>(byte), {slot.Written()}});
}

void Sequence::AddCopy(const Slot& from, const Slot& to) {
  calls_.push_back({std::nullopt, std::make_unique<CopyProgram>(), {from, to.Written()}});
}

void Sequence::Expect(Expectation expectation) {
  if (!awaits_expectation()) return;
  trials_.push_back(
      {std::exchange(tried_, calls_.size()), calls_.size(), {std::move(expectation)}});
}

void Sequence::AddCheckedCall(std::unique_ptr<Program> program, std::vector<Slot> slots) {
  if (awaits_expectation()) Fail(absl::InternalError("a launch has no expectation"));
  if (const std::optional<int64_t> bytes = program->workspace_bytes()) {
    slots.push_back(Scratch(Element::kU8, *bytes).Written());
  }
  calls_.push_back({std::nullopt, std::move(program), std::move(slots)});
  tried_ = calls_.size();
}

Slot Sequence::PackInput(int input, std::string format, Sequence packer, const Slot& packed) {
  absl::StatusOr<std::unique_ptr<Kernel>> kernel = std::move(packer).Finish();
  Fail(kernel.status());
  packings_.push_back(
      {input, std::move(format), packed.bytes, std::move(kernel).value_or(nullptr)});
  return {Slot::Home::kInput, input, packed.element, packed.bytes};
}

absl::StatusOr<std::unique_ptr<Kernel>> Sequence::Finish() && {
  BELFRY_RETURN_IF_ERROR(status_);
  if (awaits_expectation()) return absl::InternalError("a launch has no expectation");
  return std::make_unique<Sequence>(std::move(*this));
}

bool Sequence::can_merge() const {
  return calls_.size() == 1 && calls_[0].code && scratch_bytes_ == 0 && !refusal_;
}

std::unique_ptr<Kernel> Sequence::Merge(std::span<Device::MergedKernel> parts) {
  auto whole = std::make_unique<Sequence>(static_cast<Sequence&>(*parts[0].kernel).gpu());
  std::vector<KernelCode> codes;
  std::vector<Slot> slots;
  PlannedTrial trial = {0, 1};
  int inputs = 0;
  int outputs = 0;
  const auto renumber = [&](Slot& slot) {
    if (slot.home == Slot::Home::kInput) slot.place += inputs;
    if (slot.home == Slot::Home::kOutput) slot.place += outputs;
  };
  for (const Device::MergedKernel& entry : parts) {
    auto& part = static_cast<Sequence&>(*entry.kernel);
    codes.push_back(*std::move(part.calls_[0].code));
    for (const Slot& slot : part.calls_[0].slots) renumber(slots.emplace_back(slot));
    Expectation& expectation =
        trial.expectations.emplace_back(std::move(part.trials_[0].expectations[0]));
    for (SeededInput& input : expectation.inputs) renumber(input.slot);
    std::ranges::for_each(expectation.results, renumber);
    for (const auto& [input, output] : part.overwrites_) {
      whole->AllowOverwriting(inputs + input, outputs + output);
    }
    std::ranges::move(part.buffers_, std::back_inserter(whole->buffers_));
    inputs += entry.inputs;
    outputs += entry.outputs;
  }
  whole->Add(Together(std::move(codes)), std::move(slots));
  whole->trials_.push_back(std::move(trial));
  return whole;
}

int64_t Sequence::scratch_bytes() const {
  return scratch_bytes_ == 0 ? 0 : scratch_bytes_ + kAlignment;
}

bool Sequence::MayOverwrite(int input, int output) const {
  return std::ranges::count(overwrites_, std::pair(input, output)) > 0;
}

KernelCost Sequence::cost() const {
  KernelCost cost = {.launches = static_cast<int>(calls_.size())};
  for (const Call& call : calls_) {
    for (const Slot& slot : call.slots) cost.bytes += slot.bytes;
    if (call.code) {
      cost.serial_steps = std::max(cost.serial_steps, call.code->serial_steps);
    } else {
      cost.bytes -= call.program->workspace_bytes().value_or(0);
    }
  }
  return cost;
}

absl::Status Sequence::Compile() {
  for (Call& call : calls_) {
    call.operands.resize(call.slots.size());
    if (!call.code) continue;
    BELFRY_ASSIGN_OR_RETURN(call.program, gpu_->Compile(*call.code));
  }
  return absl::OkStatus();
}

absl::Status Sequence::SelfCheck() {
  static const uint64_t headers = Digest(DeviceHeaders());
  Verdicts* const verdicts = gpu_->verdicts();
  if (verdicts == nullptr || trials_.empty()) return absl::OkStatus();
  const std::string toolchain = absl::StrCat(gpu_->compiler(), " ", headers);
  for (const PlannedTrial& trial : trials_) {
    std::string subject = toolchain;
    for (size_t call = trial.first_call; call < trial.end_call; ++call) {
      absl::StrAppend(&subject, "\n", calls_[call].code ? calls_[call].code->source : "");
    }
    if (verdicts->Find(subject) == Verdicts::kRight) continue;
    BELFRY_RETURN_IF_ERROR(Untrusted(RunTrial(trial), *gpu_));
    verdicts->Record(subject, Verdicts::kRight);
  }
  trials_.clear();
  return absl::OkStatus();
}

absl::Status Sequence::RunTrial(const PlannedTrial& planned) {
  BELFRY_ASSIGN_OR_RETURN(Trial trial, Trial::Prepare(*gpu_, planned.expectations));
  for (size_t call = planned.first_call; call < planned.end_call; ++call) {
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Operand> operands,
                            trial.OperandsFor(calls_[call].slots));
    BELFRY_RETURN_IF_ERROR(calls_[call].program->Launch(trial.stream(), operands));
  }
  return trial.Compare();
}

absl::Status Sequence::Run(const KernelArgs& args) {
  std::byte* const scratch = static_cast<std::byte*>(args.scratch) +
                             (0 - reinterpret_cast<uintptr_t>(args.scratch)) % kAlignment;
  const auto address_of = [&](const Slot& slot) -> void* {
    if (slot.home == Slot::Home::kInput) return const_cast<void*>(args.inputs[slot.place]);
    if (slot.home == Slot::Home::kOutput) return args.outputs[slot.place];
    return slot.home == Slot::Home::kScratch ? scratch + slot.place : slot.address;
  };
  DriverStream& stream = static_cast<StreamOfDriver*>(args.stream)->stream();
  for (Call& call : calls_) {
    std::ranges::transform(call.slots, call.operands.begin(), [&](const Slot& slot) {
      return Operand{address_of(slot), slot.bytes, slot.is_written};
    });
    BELFRY_RETURN_IF_ERROR(call.program->Launch(stream, call.operands));
  }
  return absl::OkStatus();
}

}  // namespace belfry::internal::gpu
