#include "belfry/tests/fuzz/mutator.h"

namespace belfry::fuzz {
namespace {

constexpr int kEdgeBits[] = {7, 8, 10, 15, 16, 20, 24, 30, 31, 32, 40, 62, 63};
constexpr size_t kRoomToGrow = 256;

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

void Mutator::MutateBytes(std::string& input) {
  const size_t size = input.size();
  input.resize(size + kRoomToGrow);
  input.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(input.data()), size, input.size()));
}

int64_t Mutator::IntegerFor(int64_t old) {
  const uint64_t nudge = Below(3) - 1;  // Unsigned, so that sums wrap.
  if (OneIn(3)) return static_cast<int64_t>(old + nudge);
  if (OneIn(2)) return OneIn(4) ? Below(70) : Below(11) - 2;
  const uint64_t edge = (uint64_t{1} << Pick(kEdgeBits)) + nudge;
  return static_cast<int64_t>(OneIn(4) ? -edge : edge);
}

}  // namespace belfry::fuzz
