// The memory of simulated cards, and the check that all accesses to it are ordered.
#ifndef BELFRY_BACKENDS_SIMULATED_MEMORY_H_
#define BELFRY_BACKENDS_SIMULATED_MEMORY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "belfry/backends/gpu/driver.h"
#include "belfry/base/tensor.h"

namespace belfry::internal::simulated {

// For each stream, how many of its tasks are known to come before some point.
class VectorClock {
 public:
  int64_t Of(int stream) const { return stream < std::ssize(ticks_) ? ticks_[stream] : 0; }
  void Tick(int stream);
  void Join(const VectorClock& other);

 private:
  std::vector<int64_t> ticks_;
};

// Not thread-safe.
class Memory {
 public:
  static constexpr int kPinned = -1;  // In the place of an owner.

  struct Visitor {
    int stream;
    const VectorClock& clock;  // Which counts the visit.
    const VectorClock& host;   // What the host has seen finished.
    int owner;                 // Of the stream.
    bool is_copy;              // Which may reach any memory.
  };

  // The address of a card's memory is one that cannot be touched.
  absl::StatusOr<std::byte*> Allocate(int owner, int64_t bytes);
  void Free(std::byte* address);

  bool IsPageable(const gpu::Operand& operand) const;
  // Notes the access, and gives where the bytes really are.
  absl::StatusOr<std::shared_ptr<void>> Reach(const gpu::Operand& operand, const Visitor& visitor);

 private:
  struct Access {
    int64_t begin;
    int64_t end;
    int stream;
    int64_t tick;
    bool is_write;
  };
  struct Block {
    int owner;
    std::shared_ptr<Tensor> bytes;  // Queued work shares them.
    std::vector<Access> accesses;
  };

  std::map<const std::byte*, Block, std::greater<>> blocks_;
};

}  // namespace belfry::internal::simulated

#endif  // BELFRY_BACKENDS_SIMULATED_MEMORY_H_
