// How a GPU kernel is written. NVRTC compiles the files of this folder for a card, and the host's
// compiler for the simulated device, so they use only fixed-width integers and C's mathematics.
//
// A kernel is an aggregate that is called once for each block of 256 threads. Its fields are
// constants in the text that NVRTC gets, so branches and divisions on them cost nothing. It runs as
// a row of phases:
//
//   void operator()(const Block& block) const {
//     block.ForEachThread([&](uint32_t thread) { block.WriteShared(thread, ...); });
//     block.Barrier();
//     block.ForEachThread([&](uint32_t thread) { ... block.ReadShared<float>(255 - thread); });
//   }
//
// On a card each thread walks through all of that. The host runs each phase for all threads in
// turn, and shows every access to an Inspector. Code between phases is the same for all threads,
// and only there may they meet. There are no atomics, so every sum has a fixed order.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_BLOCK_H_
#define BELFRY_BACKENDS_GPU_DEVICE_BLOCK_H_

#include <string.h>

#include <cstdint>

#ifdef __CUDACC__
#define BELFRY_INLINE __forceinline__
#define BELFRY_UNROLL _Pragma("unroll")
#else
#define BELFRY_INLINE inline
#define BELFRY_UNROLL
#endif

namespace belfry::internal::device {

inline constexpr uint32_t kThreads = 256;
inline constexpr uint32_t kWarp = 32;
inline constexpr uint32_t kWarps = kThreads / kWarp;
// The widest access. One of n bytes must be aligned to n, or to this if that is less.
inline constexpr uint32_t kVectorBytes = 16;

#ifdef __CUDACC__

struct alignas(8) TwoWords {
  uint32_t x, y;
};
struct alignas(16) FourWords {
  uint32_t x, y, z, w;
};

// Calls move(a word as wide as can be, its offset) until all the bytes are covered.
template <typename Move>
BELFRY_INLINE void InWords(uint32_t bytes, Move move) {
  if (bytes == 1) return move(uint8_t(), 0);
  if (bytes == 2) return move(uint16_t(), 0);
  if (bytes == 4) return move(uint32_t(), 0);
  if (bytes == 8) return move(TwoWords(), 0);
  BELFRY_UNROLL
  for (uint32_t offset = 0; offset < 4 * kVectorBytes; offset += kVectorBytes) {
    if (offset < bytes) move(FourWords(), offset);
  }
}

class Block {
 public:
  Block(void* const* operands, void* shared, uint32_t index)
      : operands_(operands), shared_(shared), index_(index) {}

  uint32_t index() const { return index_; }
  void* address(int operand) const { return operands_[operand]; }  // For users' kernels.
  Block Part(int first_operand, uint32_t first_block) const {
    return {operands_ + first_operand, shared_, index_ - first_block};
  }

  template <typename Phase>
  BELFRY_INLINE void ForEachThread(Phase phase) const {
    phase(threadIdx.x);
  }
  void Barrier() const { __syncthreads(); }

  template <typename T>
  BELFRY_INLINE void Read(int operand, uint32_t index, uint32_t count, T* to) const {
    const T* const from = static_cast<const T*>(operands_[operand]) + index;
    InWords(count * sizeof(T), [&]<typename Word>(Word word, uint32_t offset) {
      word = *reinterpret_cast<const Word*>(reinterpret_cast<const char*>(from) + offset);
      memcpy(reinterpret_cast<char*>(to) + offset, &word, sizeof(word));
    });
  }
  template <typename T>
  BELFRY_INLINE void Write(int operand, uint32_t index, uint32_t count, const T* from) const {
    T* const to = static_cast<T*>(operands_[operand]) + index;
    InWords(count * sizeof(T), [&]<typename Word>(Word word, uint32_t offset) {
      memcpy(&word, reinterpret_cast<const char*>(from) + offset, sizeof(word));
      *reinterpret_cast<Word*>(reinterpret_cast<char*>(to) + offset) = word;
    });
  }

  template <typename T>
  T ReadShared(uint32_t index) const {
    return static_cast<const T*>(shared_)[index];
  }
  template <typename T>
  void WriteShared(uint32_t index, const T& value) const {
    static_cast<T*>(shared_)[index] = value;
  }

 private:
  void* const* operands_;
  void* shared_;
  uint32_t index_;
};

template <typename T>
class Own {
 public:
  explicit Own(const Block&) {}

  T& operator*() { return value_; }

  template <typename Field, typename Whole>
  BELFRY_INLINE Own<Field> ShuffleDown(Field Whole::* field, uint32_t distance,
                                       const Block& block) const {
    Own<Field> result(block);
    uint32_t words[sizeof(Field) / 4];
    memcpy(words, &(value_.*field), sizeof(words));
    BELFRY_UNROLL
    for (uint32_t& word : words) word = __shfl_down_sync(0xFFFFFFFF, word, distance);
    memcpy(&*result, words, sizeof(words));
    return result;
  }

 private:
  T value_;
};

#else

// The host's side of a block. The simulated device implements it.
class Inspector {
 public:
  static constexpr uint32_t kBetweenPhases = kThreads;
  static constexpr int kShared = -1;  // In the place of an operand.

  // Where `count` elements of `size` bytes are, from `index` on.
  virtual void* Touch(int operand, uint32_t index, uint32_t count, uint32_t size, bool writes) = 0;
  // At a barrier, or with `is_barrier` false at a shuffle.
  virtual void Synchronize(bool is_barrier) = 0;

  uint32_t thread = kBetweenPhases;

 protected:
  ~Inspector() = default;
};

class Block {
 public:
  Block(Inspector& inspector, uint32_t index) : inspector_(&inspector), index_(index) {}

  uint32_t index() const { return index_; }
  // As one of several kernels in a launch sees it, whose operands and blocks begin there.
  Block Part(int first_operand, uint32_t first_block) const {
    Block part(*inspector_, index_ - first_block);
    part.first_operand_ = first_operand_ + first_operand;
    return part;
  }

  template <typename Phase>
  void ForEachThread(Phase phase) const {
    for (uint32_t thread = kThreads; thread-- > 0;) phase(inspector_->thread = thread);
    inspector_->thread = Inspector::kBetweenPhases;
  }
  // What any thread wrote before it, all may read after it.
  void Barrier() const { inspector_->Synchronize(/*is_barrier=*/true); }

  // `count` is 1, 2, 4 or 8. Indices have 32 bits, which divide several times faster than 64.
  template <typename T>
  void Read(int operand, uint32_t index, uint32_t count, T* to) const {
    memcpy(to, inspector_->Touch(first_operand_ + operand, index, count, sizeof(T), false),
           count * sizeof(T));
  }
  template <typename T>
  void Write(int operand, uint32_t index, uint32_t count, const T* from) const {
    memcpy(inspector_->Touch(first_operand_ + operand, index, count, sizeof(T), true), from,
           count * sizeof(T));
  }

  // The block's shared memory, seen as an array of T. It starts as rubbish.
  template <typename T>
  T ReadShared(uint32_t index) const {
    T value;
    memcpy(&value, inspector_->Touch(Inspector::kShared, index, 1, sizeof(T), false), sizeof(T));
    return value;
  }
  template <typename T>
  void WriteShared(uint32_t index, const T& value) const {
    memcpy(inspector_->Touch(Inspector::kShared, index, 1, sizeof(T), true), &value, sizeof(T));
  }

  Inspector& inspector() const { return *inspector_; }

 private:
  Inspector* inspector_;
  uint32_t index_;
  int first_operand_ = 0;
};

// A variable that each thread has for itself, and that lasts from one phase to the next.
template <typename T>
class Own {
 public:
  explicit Own(const Block& block) : inspector_(&block.inspector()) {}

  T& operator*() { return values_[inspector_->thread % kThreads]; }

  // Gives each thread the field of the one `distance` after it, or its own if that lies outside
  // its warp.
  template <typename Field, typename Whole>
  Own<Field> ShuffleDown(Field Whole::* field, uint32_t distance, const Block& block) const {
    inspector_->Synchronize(/*is_barrier=*/false);
    Own<Field> result(block);
    for (uint32_t thread = 0; thread < kThreads; ++thread) {
      const bool is_in_warp = thread % kWarp + distance < kWarp;
      result.values_[thread] = values_[is_in_warp ? thread + distance : thread].*field;
    }
    return result;
  }

 private:
  template <typename>
  friend class Own;

  Inspector* inspector_;
  T values_[kThreads];
};

#endif

// A kernel whose threads never meet: it calls body(block, i) for each i below `count`.
template <typename Body>
struct Independent {
  uint32_t count;
  Body body;

  BELFRY_INLINE void operator()(const Block& block) const {
    block.ForEachThread([&](uint32_t thread) {
      const uint32_t index = block.index() * kThreads + thread;
      if (index < count) body(block, index);
    });
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_BLOCK_H_
