// Telling equal computations from others.
#ifndef BELFRY_RUNTIME_PLAN_CONTENT_KEY_H_
#define BELFRY_RUNTIME_PLAN_CONTENT_KEY_H_

#include <string>

#include "belfry/runtime/plan/plan.h"

namespace belfry::internal {

// Builds a string that is equal only for equal contents.
class ContentKey {
 public:
  void Add(int64_t number) { AddBytes(&number, sizeof(number)); }
  void Add(double number) { AddBytes(&number, sizeof(number)); }
  void Add(std::string_view text) { AddRange(std::span(text)); }
  void Add(const Integers& numbers) { AddRange(std::span(numbers)); }
  void Add(const TensorType& type) {
    Add(static_cast<int64_t>(type.dtype));
    AddRange(type.shape.dims());
  }
  void Add(const Tensor& tensor) {
    Add(tensor.type());
    AddRange(tensor.bytes());
  }
  void AddAttribute(const AttrValue& value) {
    std::visit([this](const auto& content) { Add(content); }, value);
  }
  void Add(const PlanOperand& operand) {
    Add(int64_t{operand.value});
    Add(operand.type);
  }

  std::string text;

 private:
  template <typename T>
  void AddRange(std::span<T> range) {
    Add(static_cast<int64_t>(range.size()));
    AddBytes(range.data(), range.size_bytes());
  }
  void AddBytes(const void* data, size_t size) {
    text.append(static_cast<const char*>(data), size);
  }
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_CONTENT_KEY_H_
