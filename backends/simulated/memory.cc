#include "belfry/backends/simulated/memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "belfry/base/status.h"

namespace belfry::internal::simulated {

void VectorClock::Tick(int stream) {
  ticks_.resize(std::max<size_t>(ticks_.size(), stream + 1));
  ++ticks_[stream];
}

void VectorClock::Join(const VectorClock& other) {
  ticks_.resize(std::max(ticks_.size(), other.ticks_.size()));
  for (size_t i = 0; i < other.ticks_.size(); ++i) ticks_[i] = std::max(ticks_[i], other.ticks_[i]);
}

absl::StatusOr<std::byte*> Memory::Allocate(int owner, int64_t bytes) {
  BELFRY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate({kU8, {std::max<int64_t>(bytes, 1)}}));
  std::ranges::fill(tensor.bytes(), std::byte{0xFF});
  std::byte* address = tensor.bytes().data();
  if (owner != kPinned) {
    void* const reserved =
        mmap(nullptr, tensor.bytes().size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED) return absl::ResourceExhaustedError("out of addresses");
    address = static_cast<std::byte*>(reserved);
  }
  blocks_[address] = {owner, std::make_shared<Tensor>(std::move(tensor))};
  return address;
}

void Memory::Free(std::byte* address) {
  const auto block = blocks_.extract(address);
  if (block.mapped().owner != kPinned) munmap(address, block.mapped().bytes->bytes().size());
}

bool Memory::IsPageable(const gpu::Operand& operand) const {
  const auto* const address = static_cast<const std::byte*>(operand.address);
  const auto block = blocks_.lower_bound(address);
  return operand.bytes > 0 &&
         (block == blocks_.end() || address - block->first >= block->second.bytes->num_elements());
}

absl::StatusOr<std::shared_ptr<void>> Memory::Reach(const gpu::Operand& operand,
                                                    const Visitor& visitor) {
  if (operand.bytes == 0) return nullptr;
  if (IsPageable(operand)) {
    if (!visitor.is_copy) return absl::InternalError("a kernel touches the host's memory");
    return std::shared_ptr<void>(std::shared_ptr<void>(), operand.address);
  }
  auto* const address = static_cast<std::byte*>(operand.address);
  auto& [start, block] = *blocks_.lower_bound(address);
  const Access access = {address - start, address - start + operand.bytes, visitor.stream,
                         visitor.clock.Of(visitor.stream), operand.is_written};
  if (access.end > block.bytes->num_elements()) {
    return absl::InternalError("an operand runs past the end of its buffer");
  }
  if (!visitor.is_copy && block.owner != visitor.owner && block.owner != kPinned) {
    return absl::InternalError("a kernel touches another device's memory");
  }
  for (const Access& earlier : block.accesses) {
    if (earlier.begin < access.end && access.begin < earlier.end &&
        (earlier.is_write || access.is_write) && visitor.clock.Of(earlier.stream) < earlier.tick) {
      return absl::InternalError("a race: nothing orders two accesses to one buffer");
    }
  }
  // Whatever races with a covered access also races with the write that covers it.
  std::erase_if(block.accesses, [&](const Access& earlier) {
    return earlier.tick <= visitor.host.Of(earlier.stream) ||
           (access.is_write && access.begin <= earlier.begin && earlier.end <= access.end);
  });
  block.accesses.push_back(access);
  return std::shared_ptr<void>(block.bytes, block.bytes->bytes().data() + access.begin);
}

}  // namespace belfry::internal::simulated
