// Time is counted in epochs: each block and each barrier begins one. Two accesses are ordered if
// they are of one block, and of one thread or different epochs. Each word that can be written
// remembers its last write, and its reads since.
#include "belfry/backends/simulated/blocks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <vector>

namespace belfry::internal::simulated {
namespace {

using device::kThreads;

constexpr int64_t kMaxSharedBytes = 48 << 10;

class BlockRunner final : public device::Inspector {
 public:
  BlockRunner(const gpu::KernelCode& code, bool skips_barriers,
              std::span<const gpu::Operand> operands, void* const* addresses)
      : code_(code), skips_barriers_(skips_barriers), shared_(code.shared_bytes) {
    memories_.push_back({shared_.data(), code.shared_bytes, true, &shared_history_});
    for (size_t i = 0; i < operands.size(); ++i) {
      memories_.push_back(
          {static_cast<std::byte*>(addresses[i]), operands[i].bytes, operands[i].is_written});
      if (operands[i].is_written) histories_[addresses[i]];
    }
    for (Memory& memory : std::span(memories_).subspan(1)) {
      if (histories_.contains(memory.start)) memory.history = &histories_[memory.start];
    }
  }

  // Backwards, so that no block can count on those before it.
  absl::Status Run() && {
    if (code_.shared_bytes > kMaxSharedBytes) Fail("has more shared memory than a block may");
    for (int64_t block = code_.blocks - 1; block >= 0 && status_.ok(); --block) {
      first_epoch_ = ++epoch_;
      code_.on_host(device::Block(*this, block));
    }
    return status_;
  }

  void* Touch(int operand, uint32_t index, uint32_t count, uint32_t size, bool writes) override {
    if (operand + 1 >= std::ssize(memories_)) return Fail("touches an operand that it lacks");
    Memory& memory = memories_[operand + 1];
    const int64_t offset = int64_t{index} * size;
    const uint32_t bytes = count * size;
    if (thread == kBetweenPhases) return Fail("touches memory between its phases");
    if (offset + bytes > memory.bytes) return Fail("runs past the end of its memory");
    if (writes && !memory.is_written) return Fail("writes to an input");
    if (operand != kShared &&
        (!std::has_single_bit(bytes) || offset % std::min(bytes, device::kVectorBytes) != 0)) {
      return Fail("makes an access that is not aligned");
    }
    if (!writes) CountRead(memory);
    if (memory.history != nullptr) {
      const uint32_t word = std::min(size, 4U);
      memory.history->resize(std::max<size_t>(memory.history->size(), memory.bytes / word));
      for (Word& each : std::span(*memory.history).subspan(offset / word, bytes / word)) {
        Note(each, operand == kShared, writes);
      }
    }
    return memory.start + offset;
  }

  void Synchronize(bool is_barrier) override {
    if (thread != kBetweenPhases) {
      Fail(is_barrier ? "has a barrier that some threads may miss"
                      : "has a shuffle that some threads may miss");
    }
    if (is_barrier && !skips_barriers_) ++epoch_;
  }

 private:
  static constexpr uint32_t kSeveralThreads = kThreads;

  struct Access {
    uint32_t epoch = 0;  // 0 for none.
    uint32_t thread = 0;
  };
  struct Word {
    Access write;
    Access read;
  };
  struct Memory {
    std::byte* start;
    int64_t bytes;
    bool is_written;
    std::vector<Word>* history = nullptr;
    uint32_t counted_block = 0;  // By its first epoch.
    std::vector<int64_t> reads;  // By thread.
  };

  void* Fail(std::string_view what) {
    if (status_.ok()) status_ = absl::InternalError(absl::StrCat("a kernel ", what));
    return nowhere_.data();
  }

  // A turn reads an operand at most once for each lane.
  void CountRead(Memory& memory) {
    if (std::exchange(memory.counted_block, first_epoch_) != first_epoch_)
      memory.reads.assign(kThreads, 0);
    if (++memory.reads[thread] > code_.serial_steps * device::kMaxLanes) {
      Fail("takes more serial steps than it declares");
    }
  }

  bool IsOrdered(const Access& earlier) const {
    return earlier.epoch == 0 ||
           (earlier.epoch >= first_epoch_ && (earlier.epoch < epoch_ || earlier.thread == thread));
  }

  void Note(Word& word, bool is_shared, bool writes) {
    if (is_shared && word.write.epoch < first_epoch_) {
      if (!writes) Fail("reads shared memory that it has not written");
      word = {};
    }
    if (!IsOrdered(word.write) || (writes && !IsOrdered(word.read))) {
      Fail(is_shared ? "has a race in shared memory" : "has a race between its threads");
    }
    if (writes) {
      word = {{epoch_, thread}};
    } else if (word.read.epoch == epoch_) {
      if (word.read.thread != thread) word.read.thread = kSeveralThreads;
    } else if (IsOrdered(word.read)) {  // Another block's read stays a danger.
      word.read = {epoch_, thread};
    }
  }

  const gpu::KernelCode& code_;
  bool skips_barriers_;
  std::vector<std::byte> shared_;
  std::vector<Word> shared_history_;
  std::map<const void*, std::vector<Word>> histories_;  // An output may have an input's address.
  std::vector<Memory> memories_;                        // Shared memory, and then the operands.
  uint32_t epoch_ = 0;
  uint32_t first_epoch_ = 0;  // Of this block.
  std::array<std::byte, 256> nowhere_{};
  absl::Status status_;
};

}  // namespace

absl::Status RunBlocks(const gpu::KernelCode& code, bool skips_barriers,
                       std::span<const gpu::Operand> operands, void* const* addresses) {
  return BlockRunner(code, skips_barriers, operands, addresses).Run();
}

}  // namespace belfry::internal::simulated
