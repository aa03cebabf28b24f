// Elementwise ops, reductions, casts and random numbers.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "belfry/backends/reference/kernels.h"
#include "belfry/backends/refusals.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/ops/dims.h"
#include "belfry/ops/elementwise_table.h"

namespace belfry::internal::reference {
namespace {

double K(double x) { return x; }
double If(bool condition, double a, double b) { return condition ? a : b; }
double Abs(double x) { return std::abs(x); }
double Sqrt(double x) { return std::sqrt(x); }
double Exp(double x) { return std::exp(x); }
double Expm1(double x) { return std::expm1(x); }
double Log(double x) { return std::log(x); }
double Log1p(double x) { return std::log1p(x); }
double Tanh(double x) { return std::tanh(x); }
double Sin(double x) { return std::sin(x); }
double Cos(double x) { return std::cos(x); }
double Pow(double x, double y) { return std::pow(x, y); }
double Floor(double x) { return std::floor(x); }
double Round(double x) { return std::nearbyint(x); }

double Apply(Elementwise op, double a, double b, double c) {
  switch (op) {
#define BELFRY_CASE(name, inputs, integers, formula) \
  case Elementwise::k##name:                         \
    return formula;
    BELFRY_ELEMENTWISE_OPS(BELFRY_CASE)  // NOLINT(misc-redundant-expression): b == b tests for NaN.
#undef BELFRY_CASE
  }
  return 0;
}

// The element of `part` that is broadcast to the element `index` of `whole`.
int64_t IndexIn(const Shape& part, const Shape& whole, int64_t index) {
  int64_t result = 0;
  int64_t stride = 1;
  for (int axis = -1; axis >= -part.rank(); --axis) {
    result += index % whole[axis] % part[axis] * stride;
    stride *= part[axis];
    index /= whole[axis];
  }
  return result;
}

absl::Status Map(Elementwise op, const KernelContext& c) {
  const Shape& shape = c.output_type.shape;
  for (int64_t index = 0; index < shape.num_elements(); ++index) {
    std::array<double, 3> x{};
    for (int i = 0; i < InfoOf(op).inputs; ++i)
      x[i] = Load(c, i, IndexIn(c.shape(i), shape, index));
    Store(c, index, Apply(op, x[0], x[1], x[2]));
  }
  return absl::OkStatus();
}

absl::Status Reduce(Elementwise combine, double start, const KernelContext& c) {
  const Shape& whole = c.shape(0);
  const Shape& part = c.output_type.shape;
  const int64_t results = part.num_elements();
  for (int64_t result = 0; result < results; ++result) {
    double total = start;
    for (int64_t term = 0; term < whole.num_elements() / results; ++term) {
      // Deals the digits of the two counters out to the kept and the reduced axes.
      int64_t kept = result;
      int64_t reduced = term;
      int64_t index = 0;
      int64_t stride = 1;
      for (int axis = -1; axis >= -whole.rank(); --axis) {
        int64_t& counter = axis >= -part.rank() && part[axis] != 1 ? kept : reduced;
        index += counter % whole[axis] * stride;
        counter /= whole[axis];
        stride *= whole[axis];
      }
      total = Apply(combine, total, Load(c, 0, index), 0);
    }
    Store(c, result, total);
  }
  return absl::OkStatus();
}

absl::Status Cast(const KernelContext& c) {
  for (int64_t i = 0; i < c.shape(0).num_elements(); ++i) Store(c, i, Load(c, 0, i));
  return absl::OkStatus();
}

absl::Status CheckFinite(const KernelContext& c) {
  const int64_t count = c.shape(0).num_elements();
  for (int64_t i = 0; i < count; ++i) {
    const double value = Load(c, 0, i);
    if (!std::isfinite(value)) return RefuseNonFinite(c.attrs, c.inputs[0], i, value);
    Store(c, i, value);
  }
  return absl::OkStatus();
}

absl::Status ElementCount(const KernelContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const Shape shape, ResolveDims(c, 0));
  Store(c, 0, static_cast<double>(shape.num_elements()));
  return absl::OkStatus();
}

absl::Status Random(Distribution distribution, const KernelContext& c) {
  FillRandom(distribution, c.attrs.integer("key"), c.input<int64_t>(0)[0], 0, c.output<float>());
  return absl::OkStatus();
}

}  // namespace

void AddMathKernels(KernelTable& table) {
  for (const ElementwiseInfo& info : kElementwiseInfo) {
    table[std::string(info.name)] = std::bind_front(Map, *FindElementwise(info.name));
  }
  table["Sum"] = std::bind_front(Reduce, Elementwise::kAdd, 0.0);
  table["Max"] =
      std::bind_front(Reduce, Elementwise::kMaximum, -std::numeric_limits<double>::infinity());
  table["Cast"] = Cast;
  table["CheckFinite"] = CheckFinite;
  table["ElementCount"] = ElementCount;
  table["RandomUniform"] = std::bind_front(Random, Distribution::kUniform);
  table["RandomNormal"] = std::bind_front(Random, Distribution::kNormal);
}

}  // namespace belfry::internal::reference
