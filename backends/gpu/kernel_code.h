// One launch of a kernel of device/, both as text for NVRTC and as a function for the host.
#ifndef BELFRY_BACKENDS_GPU_KERNEL_CODE_H_
#define BELFRY_BACKENDS_GPU_KERNEL_CODE_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "belfry/backends/gpu/device/elements.h"
#include "belfry/ops/geometry.h"

namespace belfry::internal::gpu {

struct KernelCode {
  std::string source;  // Defines Run(const Block&), within the namespace of device/.
  std::function<void(const device::Block&)> on_host;  // Does the same.
  int64_t blocks = 0;
  int64_t shared_bytes = 0;
  // The most turns that a thread takes through its loops. The simulated device holds it to that.
  int64_t serial_steps = 1;
  int operands = 0;
};

// As C++ spells it, within the namespace of device/.
std::string NameOfType(const std::type_info& type);

std::string Literal(double number);
std::string Literal(const device::Strided& strided);

struct AnyField {
  template <typename T>
  operator T() const;  // NOLINT(google-explicit-constructor): it is only counted with.
};

template <typename T, typename... Fields>
constexpr int CountFields() {
  if constexpr (requires { T{Fields()..., AnyField()}; }) {
    return CountFields<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

// An initializer for a number, an enumerator, or an aggregate of up to ten such things.
template <typename T>
std::string Literal(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return absl::StrCat(NameOfType(typeid(T)), "(", static_cast<int>(value), ")");
  } else if constexpr (std::is_floating_point_v<T>) {
    return Literal(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<T>) {
    return absl::StrCat(+value);
  } else {
    const auto list = [](const auto&... fields) {
      return "{" + absl::StrJoin({Literal(fields)...}, ", ") + "}";
    };
#define BELFRY_IF_IT_HAS(count, ...)           \
  if constexpr (CountFields<T>() == (count)) { \
    const auto& [__VA_ARGS__] = value;         \
    return list(__VA_ARGS__);                  \
  }
    static_assert(CountFields<T>() >= 1 && CountFields<T>() <= 10);
    BELFRY_IF_IT_HAS(1, a)
    BELFRY_IF_IT_HAS(2, a, b)
    BELFRY_IF_IT_HAS(3, a, b, c)
    BELFRY_IF_IT_HAS(4, a, b, c, d)
    BELFRY_IF_IT_HAS(5, a, b, c, d, e)
    BELFRY_IF_IT_HAS(6, a, b, c, d, e, f)
    BELFRY_IF_IT_HAS(7, a, b, c, d, e, f, g)
    BELFRY_IF_IT_HAS(8, a, b, c, d, e, f, g, h)
    BELFRY_IF_IT_HAS(9, a, b, c, d, e, f, g, h, i)
    BELFRY_IF_IT_HAS(10, a, b, c, d, e, f, g, h, i, j)
#undef BELFRY_IF_IT_HAS
  }
}

// The source that runs an object of that type and initializer.
std::string SourceOfBody(std::string_view type, std::string_view literal);

template <typename Body>
KernelCode CodeOfBlocks(const Body& body, int64_t blocks, int64_t shared_bytes,
                        int64_t serial_steps) {
  return {SourceOfBody(NameOfType(typeid(Body)), Literal(body)), body, blocks, shared_bytes,
          serial_steps};
}

// For a body that is called for each thread.
template <typename Body>
KernelCode CodeOfThreads(const Body& body, int64_t threads, int64_t serial_steps = 1) {
  return CodeOfBlocks(device::Independent<Body>{static_cast<uint32_t>(threads), body},
                      DivideUp(threads, device::kThreads), 0, serial_steps);
}

// One launch whose blocks are those of all the parts, which must not depend on each other. It takes
// their operands in turn.
KernelCode Together(std::vector<KernelCode> parts);

// The headers of device/ and those that they include, without comments and #include lines.
std::string_view DeviceHeaders();

// All that NVRTC needs. The entry point is "Entry", whose argument is the operands' addresses.
std::string WholeSource(const KernelCode& code);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_KERNEL_CODE_H_
