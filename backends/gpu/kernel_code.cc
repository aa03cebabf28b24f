#include "belfry/backends/gpu/kernel_code.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"

namespace belfry::internal::gpu {

std::string NameOfType(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  if (!name) throw std::bad_alloc();
  return absl::StrReplaceAll(name.get(),
                             {{"belfry::internal::device::", ""}, {"belfry::internal::", ""}});
}

std::string Literal(double number) { return absl::StrFormat("%a", number); }

std::string Literal(const device::Strided& strided) {
  return absl::StrCat("{", strided.axes, ", {",
                      absl::StrJoin(strided.sizes, strided.sizes + strided.axes, ", "), "}, {",
                      absl::StrJoin(strided.strides, strided.strides + strided.axes, ", "), "}}");
}

std::string SourceOfBody(std::string_view type, std::string_view literal) {
  return absl::Substitute(
      "using Body = $0;\n"
      "BELFRY_INLINE void Run(const Block& block) {\n"
      "  constexpr Body body = $1;\n"
      "  body(block);\n"
      "}\n",
      type, literal);
}

KernelCode Together(std::vector<KernelCode> parts) {
  if (parts.size() == 1) return std::move(parts[0]);
  KernelCode whole;
  std::string calls;
  for (size_t i = 0; i < parts.size(); ++i) {
    const KernelCode& part = parts[i];
    absl::SubstituteAndAppend(&whole.source, "namespace part$0 {\n$1}\n", i, part.source);
    absl::SubstituteAndAppend(&calls,
                              "  if (block.index() < $0) return part$1::Run(block.Part($2, $3));\n",
                              whole.blocks + part.blocks, i, whole.operands, whole.blocks);
    whole.blocks += part.blocks;
    whole.operands += part.operands;
    whole.shared_bytes = std::max(whole.shared_bytes, part.shared_bytes);
    whole.serial_steps = std::max(whole.serial_steps, part.serial_steps);
  }
  absl::StrAppend(&whole.source, "BELFRY_INLINE void Run(const Block& block) {\n", calls, "}\n");
  whole.on_host = [parts = std::move(parts)](const device::Block& block) {
    int first_operand = 0;
    uint32_t first_block = 0;
    for (const KernelCode& part : parts) {
      if (block.index() < first_block + part.blocks) {
        return part.on_host(block.Part(first_operand, first_block));
      }
      first_operand += part.operands;
      first_block += part.blocks;
    }
  };
  return whole;
}

std::string_view DeviceHeaders() {
  return
#include "backends/gpu/device_headers.inc"
      ;
}

std::string WholeSource(const KernelCode& code) {
  return absl::Substitute(R"(
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
$0
namespace belfry::internal::device {
$1
struct Addresses { void* of[$2]; };

extern "C" __global__ void __launch_bounds__(kThreads)
Entry(const __grid_constant__ Addresses addresses) {
  __shared__ FourWords shared[$3];
  Run(Block(addresses.of, shared, blockIdx.x));
}
}
)",
                          DeviceHeaders(), code.source, code.operands,
                          code.shared_bytes / device::kVectorBytes + 1);
}

}  // namespace belfry::internal::gpu
