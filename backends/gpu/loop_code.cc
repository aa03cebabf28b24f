// A loop is a Pass of device/reductions.h. A card gets it as text. The simulated device, which has
// no compiler, interprets it with the same loads, stores and totals.
#include "belfry/backends/gpu/loop_code.h"

#include "absl/strings/substitute.h"

namespace belfry::internal::gpu {
namespace {

using absl::SubstituteAndAppend;
using device::Lanes;

// Where an input's element lies for each of the loop's.
device::Strided BroadcastOf(const Shape& input, const Shape& loop) {
  device::Strided where = {};
  int64_t stride = 1;
  for (int axis = -1; axis >= -loop.rank(); --axis) {
    const bool repeats = axis < -input.rank() || input[axis] == 1;
    AddOuterAxis(where, loop[axis], repeats ? 0 : std::exchange(stride, stride * input[axis]));
  }
  return where;
}

std::string NameOfStored(Element element) {
  return device::VisitElement(element, [](auto zero) { return NameOfType(typeid(zero)); });
}

// Loads come first, so that a result may take an input's memory.
std::string PassSource(const TypedLoop& loop, uint32_t lanes) {
  const LoopProgram& program = loop.program;
  std::string loads;
  int slot = 0;
  for (; slot < std::ssize(loop.inputs); ++slot) {
    SubstituteAndAppend(&loads,
                        "    const auto v$0 = LoadStridedAs<Real, $1>(block, $0, $2, i, $3);\n",
                        slot, NameOfStored(loop.inputs[slot]),
                        Literal(BroadcastOf(program.inputs[slot], program.shape)), lanes);
  }
  int operand = slot;
  std::string formulas;
  for (const auto& [op, slots] : program.ops) {
    std::vector<std::string> arguments;
    for (int i = 0; i < InfoOf(op).inputs; ++i) {
      arguments.push_back(absl::Substitute("$0 = v$1.at[lane]", "abc"[i], slots[i]));
    }
    SubstituteAndAppend(&loads, "    Lanes<Real> v$0;\n", slot);
    SubstituteAndAppend(&formulas, "      { const Real $0; v$1.at[lane] = $2; }\n",
                        absl::StrJoin(arguments, ", "), slot++, kFormulas[static_cast<int>(op)]);
  }
  std::string reductions;
  std::string stores;
  int totals = 0;
  for (size_t i = 0; i < program.results.size(); ++i, ++operand) {
    const LoopProgram::Result& result = program.results[i];
    if (!result.reduction) {
      SubstituteAndAppend(&stores, "    StoreAs<$0>(block, $1, i, $2, v$3);\n",
                          NameOfStored(loop.results[i]), operand, lanes, result.slot);
      continue;
    }
    const std::string statistic = Literal(StatisticOf(result));
    SubstituteAndAppend(&reductions, "    visit($0, $1, Array$2);\n", totals, statistic,
                        Literal(device::Array{operand, loop.results[i]}));
    SubstituteAndAppend(&formulas, "      totals[$0].at[lane].Add($1, v$2.at[lane], nth);\n",
                        totals++, statistic, result.slot);
  }
  return absl::Substitute(
      R"(struct Pass {
  using Real = $0;
  using Totals = Lanes<Total<Real>>[$1];
  static Real K(double x) { return static_cast<Real>(x); }
  template <typename Visitor>
  BELFRY_INLINE void ForEachReduction(Visitor visit) const {
$2  }
  BELFRY_INLINE void Visit(const Block& block, uint32_t i, Real nth, Totals& totals) const {
$3    BELFRY_UNROLL
    for (uint32_t lane = 0; lane < $4; ++lane) {
$5    }
$6  }
};
)",
      VisitLoopReal(loop.real(), [](auto zero) { return NameOfType(typeid(zero)); }),
      std::max(totals, 1), reductions, loads, lanes, formulas, stores);
}

// Does on the host what PassSource() writes out.
template <typename R>
class InterpretedPass {
 public:
  using Real = R;

  class Totals {
   public:
    Lanes<device::Total<Real>>& operator[](size_t index) {
      if (index >= totals_.size()) totals_.resize(index + 1);
      return totals_[index];
    }

   private:
    std::vector<Lanes<device::Total<Real>>> totals_;
  };

  InterpretedPass(TypedLoop loop, uint32_t lanes) : loop_(std::move(loop)), lanes_(lanes) {
    for (const Shape& input : loop_.program.inputs) {
      broadcasts_.push_back(BroadcastOf(input, loop_.program.shape));
    }
  }

  template <typename Visitor>
  void ForEachReduction(Visitor visit) const {
    int total = 0;
    for (size_t i = 0; i < loop_.results.size(); ++i) {
      const LoopProgram::Result& result = loop_.program.results[i];
      if (result.reduction) visit(total++, StatisticOf(result), ResultArray(i));
    }
  }

  void Visit(const device::Block& block, uint32_t first, Real nth, Totals& totals) const {
    std::array<Lanes<Real>, 4 * LoopProgram::kMaxOps> values;
    int slot = 0;
    for (; slot < std::ssize(loop_.inputs); ++slot) {
      values[slot] = device::LoadStrided<Real>(block, {slot, loop_.inputs[slot]}, broadcasts_[slot],
                                               first, lanes_);
    }
    for (const auto& [op, slots] : loop_.program.ops) {
      for (uint32_t lane = 0; lane < lanes_; ++lane) {
        const auto at = [&](int i) {
          return i < InfoOf(op).inputs ? values[slots[i]].at[lane] : 0;
        };
        values[slot].at[lane] = device::Formulas<Real>::Apply(op, at(0), at(1), at(2));
      }
      ++slot;
    }
    int total = 0;
    for (size_t i = 0; i < loop_.results.size(); ++i) {
      const LoopProgram::Result& result = loop_.program.results[i];
      if (!result.reduction) {
        ResultArray(i).Store(block, first, lanes_, values[result.slot]);
        continue;
      }
      for (uint32_t lane = 0; lane < lanes_; ++lane) {
        totals[total].at[lane].Add(StatisticOf(result), values[result.slot].at[lane], nth);
      }
      ++total;
    }
  }

 private:
  device::Array ResultArray(size_t result) const {
    return {static_cast<int>(loop_.inputs.size() + result), loop_.results[result]};
  }

  TypedLoop loop_;
  uint32_t lanes_;
  std::vector<device::Strided> broadcasts_;
};

// All but the source and the function.
KernelCode LaunchOf(const device::Tiling& tiling, Element real) {
  const int64_t group = tiling.width * tiling.height;
  const int64_t totals_per_warp = tiling.width * tiling.totals_per_thread();
  return {.blocks = DivideUp(int64_t{tiling.outer} * tiling.parts * tiling.strips() * group,
                             device::kThreads),
          .shared_bytes = group > device::kWarp
                              ? device::kWarps * totals_per_warp * 3 * SizeOfLoopReal(real)
                              : 0,
          .serial_steps = DivideUp(tiling.rows, tiling.parts * tiling.height) + 2 * device::kWarps};
}

}  // namespace

KernelCode MapCode(const TypedLoop& loop) {
  const int64_t count = loop.program.shape.num_elements();
  const uint32_t lanes = LanesFor(count, loop.narrowest());
  const auto threads = static_cast<uint32_t>(count / lanes);
  KernelCode code = {.source = PassSource(loop, lanes) +
                               SourceOfBody("Independent<Map<Pass>>",
                                            absl::StrCat("{", threads, ", {", lanes, "}}")),
                     .blocks = DivideUp(threads, device::kThreads)};
  VisitLoopReal(loop.real(), [&]<typename Real>(Real) {
    using Pass = InterpretedPass<Real>;
    code.on_host = device::Independent<device::Map<Pass>>{threads, {lanes, Pass(loop, lanes)}};
  });
  return code;
}

KernelCode ReduceCode(const TypedLoop& loop, const device::Tiling& tiling) {
  KernelCode code = LaunchOf(tiling, loop.real());
  code.source =
      PassSource(loop, tiling.lanes) + SourceOfBody("Reduce<Pass>", "{" + Literal(tiling) + "}");
  VisitLoopReal(loop.real(), [&]<typename Real>(Real) {
    code.on_host = device::Reduce<InterpretedPass<Real>>{tiling, {loop, tiling.lanes}};
  });
  return code;
}

KernelCode JoinCode(Element real, device::Statistic statistic, Element result,
                    const device::Tiling& tiling) {
  const KernelCode launch = LaunchOf(tiling, real);
  return VisitLoopReal(real, [&]<typename Real>(Real) {
    const device::Partials<Real> pass = {statistic, tiling.outer * tiling.rows * tiling.columns,
                                         result};
    return CodeOfBlocks(device::Reduce<device::Partials<Real>>{tiling, pass}, launch.blocks,
                        launch.shared_bytes, launch.serial_steps);
  });
}

}  // namespace belfry::internal::gpu
