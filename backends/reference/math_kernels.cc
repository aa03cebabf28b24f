// Elementwise ops, reductions, casts and random numbers.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "belfry/backends/reference/kernels.h"
#include "belfry/backends/refusals.h"
#include "belfry/base/convert.h"
#include "belfry/base/fill_random.h"
#include "belfry/base/log.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/ops/dims.h"
#include "belfry/ops/division.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/op_building.h"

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
double Erf(double x) { return std::erf(x); }
double Atan2(double y, double x) { return std::atan2(y, x); }
using division::FloorDiv, division::Mod;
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

// Holds the product of two i64, and the sum of all of a tensor's, so that only results saturate.
using WideInteger = __int128;

namespace integers {

WideInteger K(int x) { return x; }
WideInteger If(bool condition, WideInteger a, WideInteger b) { return condition ? a : b; }
WideInteger Abs(WideInteger x) { return x < 0 ? -x : x; }

}  // namespace integers

WideInteger Apply(Elementwise op, WideInteger a, WideInteger b, WideInteger c) {
  using integers::K, integers::If, integers::Abs;
#define BELFRY_CASE_false(name, formula)
#define BELFRY_CASE_true(name, formula) \
  if (op == Elementwise::k##name) return formula;
#define BELFRY_CASE(name, inputs, integers, formula) BELFRY_CASE_##integers(name, formula)
  BELFRY_ELEMENTWISE_OPS(BELFRY_CASE)  // NOLINT(misc-redundant-expression)
#undef BELFRY_CASE
#undef BELFRY_CASE_true
#undef BELFRY_CASE_false
  return 0;
}

// What T is computed in.
template <typename T>
using Wide = std::conditional_t<std::is_integral_v<T>, WideInteger, double>;

template <typename T>
T Narrow(Wide<T> value) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_integral_v<T>)
    value = std::clamp<Wide<T>>(value, Limits::min(), Limits::max());
  return static_cast<T>(value);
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

template <typename T>
void MapAs(Elementwise op, const KernelContext& c) {
  const Shape& shape = c.output_type.shape;
  const std::span<T> out = c.output<T>();
  for (int64_t index = 0; index < std::ssize(out); ++index) {
    std::array<Wide<T>, 3> x{};
    for (int i = 0; i < InfoOf(op).inputs; ++i) {
      x[i] = c.input<T>(i)[IndexIn(c.shape(i), shape, index)];
    }
    out[index] = Narrow<T>(Apply(op, x[0], x[1], x[2]));
  }
}

absl::Status Map(Elementwise op, const KernelContext& c) {
  VisitDType(c.output_type.dtype, [&]<typename T>(T) { MapAs<T>(op, c); });
  return absl::OkStatus();
}

template <typename T>
void ReduceAs(Elementwise combine, const KernelContext& c) {
  const Wide<T> start =
      combine == Elementwise::kAdd ? 0 : Convert<T>(-std::numeric_limits<double>::infinity());
  const std::span<const T> in = c.input<T>(0);
  const Shape& whole = c.shape(0);
  const Shape& part = c.output_type.shape;
  const int64_t results = part.num_elements();
  for (int64_t result = 0; result < results; ++result) {
    Wide<T> total = start;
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
      total = Apply(combine, total, Wide<T>{in[index]}, Wide<T>{});
    }
    c.output<T>()[result] = Narrow<T>(total);
  }
}

absl::Status Reduce(Elementwise combine, const KernelContext& c) {
  VisitDType(c.output_type.dtype, [&]<typename T>(T) { ReduceAs<T>(combine, c); });
  return absl::OkStatus();
}

absl::Status Cast(const KernelContext& c) {
  VisitDType(c.dtype(0), [&]<typename From>(From) {
    VisitDType(c.output_type.dtype, [&]<typename To>(To) {
      std::ranges::transform(c.input<From>(0), c.output<To>().begin(), Convert<To, From>);
    });
  });
  return absl::OkStatus();
}

absl::Status CheckFinite(const KernelContext& c) {
  const int64_t count = c.shape(0).num_elements();
  for (int64_t i = 0; i < count; ++i) {
    const double value = Load(c, 0, i);
    if (!std::isfinite(value)) return RefuseNonFinite(c.attrs, c.inputs[0], i, value);
    Copy(c, 0, i, i);
  }
  return absl::OkStatus();
}

absl::Status Print(const KernelContext& c) {
  belfry::Log(Printout(c.attrs, c.inputs[0], c.input_data[0]));
  std::copy_n(static_cast<const std::byte*>(c.input_data[0]), c.output_type.bytes(),
              static_cast<std::byte*>(c.output_data));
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

std::string Printout(const Attrs& attrs, const TensorType& type, const void* data) {
  const int64_t count = type.shape.num_elements();
  std::string text = absl::StrCat(attrs.text("label"), ": ", type);
  VisitDType(type.dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < std::min(count, kPrintedElements); ++i)
      absl::StrAppend(&text, " ", +static_cast<const T*>(data)[i]);
  });
  return count > kPrintedElements ? text + " ..." : text;
}

void AddMathKernels(KernelTable& table) {
  for (const ElementwiseInfo& info : kElementwiseInfo) {
    table[std::string(info.name)] = std::bind_front(Map, *FindElementwise(info.name));
  }
  table["Sum"] = std::bind_front(Reduce, Elementwise::kAdd);
  table["Max"] = std::bind_front(Reduce, Elementwise::kMaximum);
  table["Cast"] = Cast;
  table["CheckFinite"] = CheckFinite;
  table["belfry.Print"] = Print;
  table["ElementCount"] = ElementCount;
  table["RandomUniform"] = std::bind_front(Random, Distribution::kUniform);
  table["RandomNormal"] = std::bind_front(Random, Distribution::kNormal);
}

}  // namespace belfry::internal::reference
