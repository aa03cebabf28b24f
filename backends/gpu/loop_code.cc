#include "belfry/backends/gpu/loop_code.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "belfry/backends/gpu/sequence.h"

namespace belfry::internal::device {
namespace {

template <typename Real>
Real Apply(Elementwise op, Real a, Real b, Real c) {
  switch (op) {
#define BELFRY_CASE(name, inputs, integers, formula) \
  case Elementwise::k##name:                         \
    return formula;
    BELFRY_ELEMENTWISE_OPS(BELFRY_CASE)  // NOLINT(misc-redundant-expression): b == b tests for NaN.
#undef BELFRY_CASE
  }
  return 0;
}

}  // namespace
}  // namespace belfry::internal::device

namespace belfry::internal::gpu {
namespace {

using absl::SubstituteAndAppend;
using device::AxisRun;

constexpr std::string_view kFormulas[] = {
#define BELFRY_TEXT(name, inputs, integers, formula) #formula,
    BELFRY_ELEMENTWISE_OPS(BELFRY_TEXT)
#undef BELFRY_TEXT
};

// The outermost run has no size, so that the text does not depend on the batch.
std::vector<AxisRun> RunsOf(const Shape& input, const Shape& loop) {
  std::vector<AxisRun> runs;
  uint32_t step = 1;
  uint32_t stride = 1;
  for (int axis = -1; axis >= -input.rank(); step *= loop[axis--]) {
    if (input[axis] == 1) continue;
    if (runs.empty() || runs.back().step * runs.back().size != step) {
      runs.push_back({step, 1, stride});
    }
    runs.back().size *= input[axis];
    stride *= input[axis];
  }
  if (!runs.empty() && runs.back().step * runs.back().size == loop.num_elements()) {
    runs.back().size = 0;
  }
  return runs;
}

struct TypedLoop {
  LoopProgram program;
  std::vector<DType> input_dtypes;
  DType result_dtype;
  std::vector<std::vector<AxisRun>> runs;  // By input.
};

std::string NameOf(DType dtype) {
  return VisitDType(dtype, [](auto zero) { return NameOfType(typeid(zero)); });
}

// Loads come first, so that a result may take an input's memory.
std::string ElementSource(const TypedLoop& loop, DType real) {
  std::string totals;
  std::string visit;
  std::string store;
  int slot = 0;
  for (const std::vector<AxisRun>& runs : loop.runs) {
    std::string index = "0";
    for (const AxisRun& run : runs) {
      SubstituteAndAppend(&index, " + AxisRun{$0, $1, $2}(i)", run.step, run.size, run.stride);
    }
    SubstituteAndAppend(&visit, "    const Real v$0 = At<$1>(operands[$0], $2);\n", slot,
                        NameOf(loop.input_dtypes[slot]), index);
    ++slot;
  }
  int operand = slot;
  for (const auto& [op, slots] : loop.program.ops) {
    std::vector<std::string> arguments;
    for (int i = 0; i < InfoOf(op).inputs; ++i) {
      arguments.push_back(absl::Substitute("$0 = v$1", "abc"[i], slots[i]));
    }
    SubstituteAndAppend(&visit, "    Real v$0; { const Real $1; v$0 = $2; }\n", slot++,
                        absl::StrJoin(arguments, ", "), kFormulas[static_cast<int>(op)]);
  }
  const std::string type = NameOf(loop.result_dtype);
  for (const auto& [source, reduction] : loop.program.results) {
    if (reduction) {
      const bool is_max = reduction == Reduction::kMax;
      SubstituteAndAppend(&totals, "  Real t$0 = Neutral<Real>($1);\n", operand, is_max);
      SubstituteAndAppend(&visit, "    t$0 = Combine($1, t$0, v$2);\n", operand, is_max, source);
      SubstituteAndAppend(&store, "    Store<$0>(operands[$1], thread, t$1);\n", type, operand);
    } else {
      SubstituteAndAppend(&visit, "    Store<$0>(operands[$1], i, v$2);\n", type, operand, source);
    }
    ++operand;
  }
  return absl::Substitute(
      "struct Element {\n  using Real = $0;\n$1"
      "  void Visit(Operands operands, uint32_t i) {\n$2  }\n"
      "  void StoreTotals(Operands operands, uint32_t thread) {\n$3  }\n};\n",
      NameOf(real), totals, visit, store);
}

// Does on the host what ElementSource() writes out.
template <typename Real>
class InterpretedElement {
 public:
  explicit InterpretedElement(const TypedLoop& loop) : loop_(loop) {
    for (size_t i = 0; i < loop.program.results.size(); ++i) {
      totals_[i] = device::Neutral<Real>(loop.program.results[i].reduction == Reduction::kMax);
    }
  }

  void Visit(device::Operands operands, uint32_t index) {
    std::array<Real, 4 * LoopProgram::kMaxOps> values;
    size_t slot = 0;
    for (; slot < loop_.runs.size(); ++slot) {
      uint32_t at = 0;
      for (const AxisRun& run : loop_.runs[slot]) at += run(index);
      values[slot] = VisitDType(loop_.input_dtypes[slot], [&]<typename T>(T) {
        return static_cast<Real>(device::At<T>(operands[slot], at));
      });
    }
    for (const auto& [op, slots] : loop_.program.ops) {
      const auto argument = [&](int i) { return i < InfoOf(op).inputs ? values[slots[i]] : 0; };
      values[slot++] = device::Apply<Real>(op, argument(0), argument(1), argument(2));
    }
    for (size_t i = 0; i < loop_.program.results.size(); ++i) {
      const auto& [source, reduction] = loop_.program.results[i];
      if (reduction) {
        totals_[i] = device::Combine(reduction == Reduction::kMax, totals_[i], values[source]);
      } else {
        Store(operands, i, index, values[source]);
      }
    }
  }

  void StoreTotals(device::Operands operands, uint32_t thread) const {
    for (size_t i = 0; i < loop_.program.results.size(); ++i) {
      if (loop_.program.results[i].reduction) Store(operands, i, thread, totals_[i]);
    }
  }

 private:
  void Store(device::Operands operands, size_t result, uint32_t index, Real value) const {
    VisitDType(loop_.result_dtype, [&]<typename T>(T) {
      device::Store<T>(operands[loop_.runs.size() + result], index, value);
    });
  }

  const TypedLoop& loop_;
  std::array<Real, LoopProgram::kMaxOps> totals_;
};

template <typename Real>
auto Interpreted(TypedLoop loop, device::LoopShape shape) {
  return [loop = std::move(loop), shape](device::Operands operands, uint32_t thread) {
    if (loop.program.layout) {
      shape.Walk<true>(InterpretedElement<Real>(loop), operands, thread);
    } else {
      shape.Walk<false>(InterpretedElement<Real>(loop), operands, thread);
    }
  };
}

}  // namespace

KernelCode LoopCode(const LoopProgram& program, const std::vector<DType>& input_dtypes,
                    DType result_dtype, uint32_t parts) {
  TypedLoop loop = {program, input_dtypes, result_dtype};
  for (const Shape& input : program.inputs) loop.runs.push_back(RunsOf(input, program.shape));
  const ReduceLayout layout =
      program.layout.value_or(ReduceLayout{.inner = program.shape.num_elements()});
  const device::LoopShape shape = {static_cast<uint32_t>(layout.reduced),
                                   static_cast<uint32_t>(layout.inner), parts};
  const bool in_float =
      result_dtype == kF32 && std::ranges::count(input_dtypes, kF32) == std::ssize(input_dtypes);

  KernelCode code = {.source = ElementSource(loop, in_float ? kF32 : kF64),
                     .body = {reinterpret_cast<const char*>(&shape), sizeof(shape)},
                     .threads = layout.outer * parts * layout.inner};
  SubstituteAndAppend(&code.source, "using Body = Loop<$0, Element>;\n",
                      program.layout.has_value());
  if (in_float) {
    code.on_host = Interpreted<float>(std::move(loop), shape);
  } else {
    code.on_host = Interpreted<double>(std::move(loop), shape);
  }
  return code;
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
static_assert(sizeof(Body) == $2);
struct Addresses { void* of[$3]; };

extern "C" __global__ void __launch_bounds__($4)
Entry(const __grid_constant__ Body body, const __grid_constant__ Addresses addresses,
      uint32_t threads) {
  const uint32_t thread = blockIdx.x * $4 + threadIdx.x;
  if (thread < threads) body(addresses.of, thread);
}
}
)",
                          DeviceHeaders(), code.source, code.body.size(), code.operands,
                          kThreadsPerBlock);
}

}  // namespace belfry::internal::gpu
