#include "belfry/backends/gpu/sequence.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <thread>

#include "belfry/base/status.h"

namespace belfry::internal::gpu {
namespace {

using Slot = Sequence::Slot;

constexpr int64_t kAlignment = 256;
constexpr int64_t kMaxTensorElements = std::numeric_limits<int32_t>::max();

class FillProgram final : public Program {
 public:
  explicit FillProgram(uint8_t byte) : byte_(byte) {}

  absl::Status Launch(Queue& queue, std::span<const Operand> operands) override {
    return queue.Fill(operands[0].address, byte_, operands[0].bytes);
  }

 private:
  uint8_t byte_;
};

absl::Status CopyAndWait(Card& card, void* to, std::span<const std::byte> from) {
  BELFRY_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, card.NewQueue());
  BELFRY_RETURN_IF_ERROR(queue->Copy(to, from.data(), std::ssize(from)));
  while (true) {  // Nothing is ahead of it, in a queue of its own.
    BELFRY_ASSIGN_OR_RETURN(const bool done, queue->IsDone());
    if (done) return absl::OkStatus();
    std::this_thread::yield();
  }
}

}  // namespace

std::string NameOfType(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  if (!name) throw std::bad_alloc();
  return name.get();
}

Slot Sequence::OfTensor(Slot::Home home, int index, const TensorType& type) {
  if (type.shape.num_elements() > kMaxTensorElements) {
    Fail(Invalid("a tensor on a GPU must have fewer than 2^31 elements, unlike ", type));
  }
  return {home, index, type.bytes(), home == Slot::Home::kOutput};
}

Slot Sequence::Input(int index, const TensorType& type) {
  return OfTensor(Slot::Home::kInput, index, type);
}

Slot Sequence::Output(int index, const TensorType& type) {
  return OfTensor(Slot::Home::kOutput, index, type);
}

Slot Sequence::Scratch(int64_t bytes) {
  const Slot slot = {Slot::Home::kScratch, scratch_bytes_, bytes};
  scratch_bytes_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  return slot;
}

Slot Sequence::Keep(absl::StatusOr<Buffer> buffer, int64_t bytes) {
  Fail(buffer.status());
  void* const address = buffer.ok() ? buffers_.emplace_back(*std::move(buffer)).get() : nullptr;
  return {Slot::Home::kFixed, 0, bytes, false, address};
}

Slot Sequence::Upload(std::span<const std::byte> table) {
  const Slot slot = Keep(card_->Allocate(std::ssize(table)), std::ssize(table));
  if (status_.ok()) Fail(CopyAndWait(*card_, slot.address, table));
  return slot;
}

Slot Sequence::Pinned(int64_t bytes) {
  const Slot slot = Keep(card_->AllocatePinned(bytes), bytes);
  if (slot.address) std::fill_n(static_cast<std::byte*>(slot.address), bytes, std::byte{0});
  return slot.Written();
}

void Sequence::Add(KernelCode code, std::vector<Slot> slots) {
  if (code.threads == 0 || !status_.ok()) return;
  if (code.threads > kMaxTensorElements) return Fail(Invalid("it needs 2^31 threads or more"));
  code.operands = static_cast<int>(slots.size());
  Add(card_->Compile(std::move(code)), std::move(slots));
}

void Sequence::Add(ProgramOr program, std::vector<Slot> slots) {
  if (!program.ok()) return Fail(program.status());
  std::vector<Operand> operands(slots.size());
  calls_.push_back({*std::move(program), std::move(slots), std::move(operands)});
}

void Sequence::AddLibraryCall(ProgramOr program, std::vector<Slot> slots) {
  if (program.ok()) slots.push_back(Scratch((*program)->workspace_bytes()).Written());
  Add(std::move(program), std::move(slots));
}

void Sequence::AddFill(const Slot& slot, uint8_t byte) {
  Add(ProgramOr(std::make_unique<FillProgram>(byte)), {slot.Written()});
}

absl::StatusOr<std::unique_ptr<Kernel>> Sequence::Finish() && {
  BELFRY_RETURN_IF_ERROR(status_);
  return std::make_unique<Sequence>(std::move(*this));
}

int64_t Sequence::scratch_bytes() const {
  return scratch_bytes_ == 0 ? 0 : scratch_bytes_ + kAlignment;
}

bool Sequence::MayOverwrite(int input, int output) const {
  return std::ranges::count(overwrites_, std::pair(input, output)) > 0;
}

absl::Status Sequence::Run(const KernelArgs& args) {
  std::byte* const scratch = static_cast<std::byte*>(args.scratch) +
                             (0 - reinterpret_cast<uintptr_t>(args.scratch)) % kAlignment;
  const auto address_of = [&](const Slot& slot) -> void* {
    if (slot.home == Slot::Home::kInput) return const_cast<void*>(args.inputs[slot.place]);
    if (slot.home == Slot::Home::kOutput) return args.outputs[slot.place];
    return slot.home == Slot::Home::kScratch ? scratch + slot.place : slot.address;
  };
  Queue& queue = static_cast<QueueStream*>(args.stream)->queue();
  for (Call& call : calls_) {
    std::ranges::transform(call.slots, call.operands.begin(), [&](const Slot& slot) {
      return Operand{address_of(slot), slot.bytes, slot.is_written};
    });
    BELFRY_RETURN_IF_ERROR(call.program->Launch(queue, call.operands));
  }
  return absl::OkStatus();
}

}  // namespace belfry::internal::gpu
