// A fixed tolerance would raise false alarms, as a loop may subtract or compare what it has
// computed. So each value carries a bound on its error. Arithmetic is rounded alike everywhere and
// adds none; functions such as Exp add a few last places. An op is then evaluated at all corners of
// its operands' bounds, which also covers a threshold that lies between them.
#include "belfry/backends/gpu/loop_oracle.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

namespace belfry::internal::gpu {
namespace {

constexpr double kAnything = std::numeric_limits<double>::infinity();

// Whether its formula calls no function but those that IEEE 754 defines to the bit.
bool IsExact(Elementwise op) {
  const std::string rest =
      absl::StrReplaceAll(kFormulas[static_cast<int>(op)], {{"K(", ""},
                                                            {"If(", ""},
                                                            {"Abs(", ""},
                                                            {"Sqrt(", ""},
                                                            {"Floor(", ""},
                                                            {"Round(", ""},
                                                            {"Mod(", ""},
                                                            {"FloorDiv(", ""}});
  return std::ranges::none_of(rest, absl::ascii_isupper);
}

// By input: whether a root or a logarithm is taken of something that is computed from it. Negative
// values would make the result NaN, and the check empty.
std::vector<bool> FeedsARoot(const LoopProgram& program) {
  std::vector<bool> slots(program.inputs.size() + program.ops.size());
  for (size_t i = program.ops.size(); i-- > 0;) {
    const auto& [op, operands] = program.ops[i];
    for (const char* function : {"Sqrt(a", "Log(a", "Log1p(a", "Pow(a"}) {
      if (absl::StrContains(kFormulas[static_cast<int>(op)], function)) slots[operands[0]] = true;
    }
    if (!slots[program.inputs.size() + i]) continue;
    for (const int slot : std::span(operands).first(InfoOf(op).inputs)) slots[slot] = true;
  }
  return slots;
}

template <typename Real>
class LoopOracle {
 public:
  LoopOracle(const TypedLoop& loop, std::span<const Tensor> inputs)
      : loop_(loop), inputs_(inputs), slots_(inputs.size() + loop.program.ops.size()) {
    for (const LoopProgram::Op& op : loop.program.ops) is_exact_.push_back(IsExact(op.op));
  }

  Estimate operator()(int index, int64_t element) {
    const LoopProgram::Result& result = loop_.program.results[index];
    Estimate estimate = result.reduction ? Total(result, element) : At(element, result.slot);
    if (IsFloat(DTypeOf(loop_.results[index]))) {
      // With room for the cast, and for denormal numbers, which a card takes for zero.
      const double last_place = loop_.results[index] == Element::kF64 ? 0x1p-52 : 0x1p-23;
      if (std::isfinite(estimate.value))
        estimate.error += last_place * std::abs(estimate.value) + 1e-37;
      return estimate;
    }
    return device::VisitElement(loop_.results[index], [&]<typename T>(T) {
      return Estimate{device::Decode<double>(device::Encode<T>(estimate.value)),
                      kRounding == 0 ? 0 : std::ceil(estimate.error)};
    });
  }

 private:
  static constexpr double kRounding = std::numeric_limits<Real>::epsilon();

  Estimate At(int64_t element, int wanted) {
    const LoopProgram& program = loop_.program;
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      slots_[i] = {inputs_[i].At(loop_.IsWhole(i) ? element : IndexIn(program.inputs[i], element))};
    }
    for (size_t i = 0; std::ssize(inputs_) + static_cast<int64_t>(i) <= wanted; ++i) {
      slots_[inputs_.size() + i] = Apply(program.ops[i], is_exact_[i]);
    }
    return slots_[wanted];
  }

  int64_t IndexIn(const Shape& input, int64_t element) const {
    int64_t index = 0;
    int64_t stride = 1;
    for (int axis = -1; axis >= -input.rank(); stride *= input[axis--]) {
      index += element % loop_.program.shape[axis] % input[axis] * stride;
      element /= loop_.program.shape[axis];
    }
    return index;
  }

  Estimate Apply(const LoopProgram::Op& op, bool is_exact) const {
    std::array<Estimate, 3> x{};
    for (int i = 0; i < InfoOf(op.op).inputs; ++i) x[i] = slots_[op.slots[i]];
    const auto at = [&](int corner, double reach) {
      const auto side = [&](int i) {
        return static_cast<Real>(x[i].value +
                                 ((corner >> i & 1) != 0 ? reach : -reach) * x[i].error);
      };
      return static_cast<double>(device::Formulas<Real>::Apply(op.op, side(0), side(1), side(2)));
    };
    const double inherited = x[0].error + x[1].error + x[2].error;
    if (std::isinf(inherited)) return {0, kAnything};
    Estimate result = {at(0, 0)};
    if (is_exact && inherited == 0) return result;
    bool is_surely_nan = std::isnan(result.value);
    for (int corner = 0; is_surely_nan && corner < 8; ++corner)
      is_surely_nan = std::isnan(at(corner, 2));
    if (is_surely_nan) return result;
    if (!std::isfinite(result.value)) return {0, kAnything};
    for (int corner = 0; inherited > 0 && corner < 1 << InfoOf(op.op).inputs; ++corner) {
      const double distance = std::abs(at(corner, 1) - result.value);
      if (!std::isfinite(distance)) return {0, kAnything};
      result.error = std::max(result.error, distance);
    }
    // Twice, since an op need not be at its extreme in a corner.
    if (result.error > 0 || !is_exact) {
      result.error = 2 * result.error + (is_exact ? 2 : 16) * kRounding * std::abs(result.value) +
                     std::numeric_limits<Real>::min();
    }
    return result;
  }

  // No term passes through more than some 512 additions.
  Estimate Total(const LoopProgram::Result& result, int64_t element) {
    const auto [outer, rows, inner] = *loop_.program.layout;
    const device::Statistic statistic = StatisticOf(result);
    double sum = 0;
    double sizes = 0;
    double squares = 0;
    double errors = 0;
    double error_of_squares = 0;
    Estimate largest = {-kAnything};
    for (int64_t row = 0; row < rows; ++row) {
      const Estimate term =
          At((element / inner * rows + row) * inner + element % inner, result.slot);
      if (std::isinf(term.error) || !std::isfinite(term.value)) return {0, kAnything};
      sum += term.value;
      sizes += std::abs(term.value);
      squares += term.value * term.value;
      errors += term.error;
      error_of_squares += term.error * term.error;
      largest = {std::max(largest.value, term.value), std::max(largest.error, term.error)};
    }
    if (statistic == device::Statistic::kMax) return largest;
    const bool is_sum = statistic == device::Statistic::kSum;
    if ((is_sum ? sizes : squares) > 0.25 * static_cast<double>(std::numeric_limits<Real>::max()))
      return {0, kAnything};
    if (is_sum) return {sum, errors + 512 * kRounding * sizes};
    return {squares - sum * sum / std::max<int64_t>(rows, 1),
            2 * std::sqrt(squares * error_of_squares) + error_of_squares +
                1024 * kRounding * squares + 1e-12 * squares};
  }

  TypedLoop loop_;
  std::span<const Tensor> inputs_;
  std::vector<bool> is_exact_;  // By op.
  std::vector<Estimate> slots_;
};

std::string Describe(const LoopProgram& program) {
  std::vector<std::string_view> names;
  for (const LoopProgram::Op& op : program.ops) names.push_back(InfoOf(op.op).name);
  if (program.layout) names.emplace_back("a reduction");
  return absl::StrCat("the loop of ", absl::StrJoin(names, ", "), " over ", program.shape);
}

}  // namespace

Expectation ExpectationOf(const TypedLoop& loop, std::span<const Slot> inputs,
                          std::vector<Slot> results) {
  const LoopProgram& program = loop.program;
  Expectation expectation = {.what = Describe(program), .results = std::move(results)};
  const std::vector<bool> feeds_a_root = FeedsARoot(program);
  for (size_t i = 0; i < inputs.size(); ++i) {
    expectation.inputs.push_back(!IsFloat(DTypeOf(inputs[i].element))
                                     ? SeededInput{inputs[i], -9, 10, 1}
                                 : feeds_a_root[i] ? SeededInput{inputs[i], 0.1, 1}
                                                   : SeededInput{inputs[i], -2, 2});
  }
  for (const LoopProgram::Result& result : program.results) {
    expectation.work.push_back((result.reduction ? program.layout->reduced : 1) * 4 *
                               (std::ssize(inputs) + std::ssize(program.ops)));
  }
  expectation.consult = [loop](std::span<const Tensor> seeded) -> absl::StatusOr<Oracle> {
    return VisitLoopReal(
        loop.real(), [&]<typename Real>(Real) { return Oracle(LoopOracle<Real>(loop, seeded)); });
  };
  return expectation;
}

}  // namespace belfry::internal::gpu
