// Shapes and types of tensors. The rank is always known; a dimension may be kAny until a feed.
#ifndef BELFRY_BASE_SHAPE_H_
#define BELFRY_BASE_SHAPE_H_

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "belfry/base/dtype.h"

namespace belfry {

inline constexpr int64_t kAny = -1;
inline constexpr int kMaxRank = 8;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

class Shape {
 public:
  Shape() = default;  // A scalar.
  Shape(std::initializer_list<int64_t> dims) : dims_(dims) {}
  explicit Shape(std::span<const int64_t> dims) : dims_(dims.begin(), dims.end()) {}

  int rank() const { return static_cast<int>(dims_.size()); }
  std::span<const int64_t> dims() const { return dims_; }
  auto begin() const { return dims_.begin(); }
  auto end() const { return dims_.end(); }

  // A negative axis counts from the end. The axis must exist.
  int64_t operator[](int axis) const { return dims_[axis < 0 ? axis + rank() : axis]; }
  int64_t& operator[](int axis) { return dims_[axis < 0 ? axis + rank() : axis]; }
  void Append(int64_t size) { dims_.push_back(size); }

  // The axes from `first` up to, but without, `last`.
  Shape Subshape(int first, int last) const { return Shape(dims().subspan(first, last - first)); }

  bool is_known() const;
  // kAny if a dimension is. Requires that Check() passes.
  int64_t num_elements() const;
  // Whether one tensor could have both shapes.
  bool IsCompatibleWith(const Shape& other) const;
  // Refuses negative sizes other than kAny, and shapes past kMaxRank or kMaxElements.
  absl::Status Check() const;
  // As in "[?, 28, 28, 1]".
  std::string ToString() const;

  friend bool operator==(const Shape&, const Shape&) = default;

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Shape& shape) {
    sink.Append(shape.ToString());
  }

 private:
  absl::InlinedVector<int64_t, 5> dims_;
};

struct TensorType {
  DType dtype = kF32;
  Shape shape;

  // Requires a known shape.
  int64_t bytes() const { return shape.num_elements() * SizeOf(dtype); }

  friend bool operator==(const TensorType&, const TensorType&) = default;

  // As in "f32[?, 10]".
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const TensorType& type) {
    sink.Append(DTypeName(type.dtype));
    sink.Append(type.shape.ToString());
  }
};

// Whether two dimensions could be equal.
constexpr bool DimsAgree(int64_t a, int64_t b) { return a == b || a == kAny || b == kAny; }

}  // namespace belfry

#endif  // BELFRY_BASE_SHAPE_H_
