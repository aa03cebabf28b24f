// Elementwise ops on integers, such as the arithmetic of indices. Fused loops hold floats only.
#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <type_traits>

#include "belfry/backends/cpu/blocks.h"
#include "belfry/backends/cpu/broadcast_reader.h"
#include "belfry/backends/cpu/kernels.h"
#include "belfry/ops/division.h"
#include "belfry/ops/elementwise_table.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kRun = 256;

// Holds the product of two T, so that only results saturate.
template <typename T>
using Wide = std::conditional_t<sizeof(T) < 8, int64_t, __int128>;

template <typename T>
using Runs = std::array<std::array<T, kRun>, 3>;

template <typename T>
struct Formulas {
  using W = Wide<T>;
  static W K(int x) { return x; }
  static W If(bool condition, W a, W b) { return condition ? a : b; }
  static W Abs(W x) { return x < 0 ? -x : x; }
  static W FloorDiv(__int128 a, __int128 b) { return static_cast<W>(division::FloorDiv(a, b)); }
  static W Mod(__int128 a, __int128 b) { return static_cast<W>(division::Mod(a, b)); }

  template <typename Formula>
  static void Map(const Runs<T>& in, int64_t count, T* out, Formula formula) {
    using Limits = std::numeric_limits<T>;
    for (int64_t i = 0; i < count; ++i) {
      const W exact = formula(in[0][i], in[1][i], in[2][i]);
      out[i] = static_cast<T>(std::clamp<W>(exact, Limits::min(), Limits::max()));
    }
  }

  static void Apply(Elementwise op, const Runs<T>& in, int64_t count, T* out) {
#define BELFRY_CASE_false(name, formula)
#define BELFRY_CASE_true(name, formula) \
  if (op == Elementwise::k##name)       \
    Map(in, count, out, [](W a, [[maybe_unused]] W b, [[maybe_unused]] W c) { return formula; });
#define BELFRY_CASE(name, inputs, integers, formula) BELFRY_CASE_##integers(name, formula)
    BELFRY_ELEMENTWISE_OPS(BELFRY_CASE)  // NOLINT(misc-redundant-expression)
#undef BELFRY_CASE
#undef BELFRY_CASE_true
#undef BELFRY_CASE_false
  }
};

template <typename T>
std::unique_ptr<Kernel> MapKernel(Elementwise op, const OpSpec& spec) {
  std::vector<BroadcastReader> readers;
  std::vector<bool> overwritable;
  // BroadcastTo may have shape inputs after its operand, which have no data.
  for (const TensorType& input : std::span(spec.inputs).first(InfoOf(op).inputs)) {
    readers.emplace_back(input.shape, spec.output.shape);
    overwritable.push_back(input == spec.output);
  }
  const auto run = [op, readers,
                    elements = spec.output.shape.num_elements()](const KernelArgs& args) {
    ForEachBlock(*args.pool, elements, 1, 1, 1, [&](const Block& block) {
      Runs<T> in{};
      for (int64_t first = block.row; first < block.row + block.rows; first += kRun) {
        const int64_t count = std::min(kRun, block.row + block.rows - first);
        for (int i = 0; i < std::ssize(readers); ++i)
          readers[i].Read(args.input<T>(i), first, count, in[i].data());
        Formulas<T>::Apply(op, in, count, args.output<T>() + first);
      }
    });
    return absl::OkStatus();
  };
  return KernelOf(run, std::move(overwritable));
}

}  // namespace

void AddIntegerMapKernels(KernelTable& table) {
  for (const ElementwiseInfo& info : kElementwiseInfo) {
    if (!info.takes_integers) continue;
    const auto op = static_cast<Elementwise>(&info - kElementwiseInfo);
    table[std::string(info.name)] = [op](const OpSpec& spec, int /*threads*/) {
      return VisitDType(spec.output.dtype, [&]<typename T>(T) -> std::unique_ptr<Kernel> {
        if constexpr (std::is_integral_v<T>) return MapKernel<T>(op, spec);
        return nullptr;
      });
    };
  }
}

}  // namespace belfry::internal::cpu
