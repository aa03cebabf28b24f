// The memory of a GPU kernel's operands, and how it holds their elements.
#ifndef BELFRY_BACKENDS_GPU_SLOT_H_
#define BELFRY_BACKENDS_GPU_SLOT_H_

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "belfry/backends/gpu/device/elements.h"
#include "belfry/base/dtype.h"
#include "belfry/ops/geometry.h"

namespace belfry::internal::gpu {

using device::Element;

constexpr Element ElementOf(DType dtype, Storage storage = Storage::kF32) {
  return storage == Storage::kBFloat16 ? Element::kBFloat16 : static_cast<Element>(dtype);
}
static_assert(ElementOf(kF64) == Element::kF64 && ElementOf(kI32) == Element::kI32 &&
              ElementOf(kI64) == Element::kI64 && ElementOf(kU8) == Element::kU8);

constexpr DType DTypeOf(Element element) {
  return element == Element::kBFloat16 ? kF32 : static_cast<DType>(element);
}
constexpr int64_t SizeOf(Element element) {
  return element == Element::kBFloat16 ? 2 : belfry::SizeOf(DTypeOf(element));
}

// Calls `visit` with a zero of the Real that holds such elements exactly.
template <typename Visitor>
auto VisitReal(Element element, Visitor visit) {
  if (DTypeOf(element) == kF32) return visit(float{});
  return element == Element::kF64 ? visit(double{}) : visit(int64_t{});
}

// The most lanes that divide `count`, up to those that make 128 bits of the narrowest element.
constexpr uint32_t LanesFor(int64_t count, Element narrowest) {
  return std::gcd(count,
                  std::min<int64_t>(device::kVectorBytes / SizeOf(narrowest), device::kMaxLanes));
}
constexpr Element Narrower(Element a, Element b) { return SizeOf(a) <= SizeOf(b) ? a : b; }

struct Slot {
  enum class Home { kInput, kOutput, kScratch, kFixed };

  Home home;
  int64_t place;  // An index, or an offset in the scratch memory.
  Element element;
  int64_t bytes;
  bool is_written = false;
  void* address = nullptr;

  int64_t count() const { return bytes / SizeOf(element); }
  Slot Written(bool written = true) const {
    return {home, place, element, bytes, written, address};
  }
  device::Array At(int operand) const { return {operand, element}; }
};

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_SLOT_H_
