#include "belfry/backends/cpu/row_ops.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/row_ops.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
//
#include <hwy/highway.h>

#include "belfry/backends/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace belfry::internal::cpu::HWY_NAMESPACE {
namespace {

// One vector's worth of a row. The last may be short.
struct Part {
  int64_t at;
  int64_t count;

  HWY_INLINE Vector Load(const float* row) const {
    return count == kLanes ? hn::LoadU(kTag, row + at) : hn::LoadN(kTag, row + at, count);
  }
  // Gives the value back.
  HWY_INLINE Vector Store(float* row, Vector value) const {
    count == kLanes ? hn::StoreU(value, kTag, row + at) : hn::StoreN(value, kTag, row + at, count);
    return value;
  }
  // With `outside` past the row's end.
  HWY_INLINE Vector Or(Vector value, float outside) const {
    return count == kLanes ? value : If(hn::FirstN(kTag, count), value, K(outside));
  }
};

template <typename Body>
HWY_INLINE HWY_FLATTEN void ForEachPart(int64_t size, const Body& body) {
  int64_t at = 0;
  for (; at + kLanes <= size; at += kLanes) body(Part{at, kLanes});
  if (at < size) body(Part{at, size - at});
}

template <typename Term>
HWY_INLINE float SumOf(int64_t size, const Term& term) {
  Vector sums = K(0);
  ForEachPart(size, [&](Part part) HWY_ATTR { sums = sums + part.Or(term(part), 0); });
  return hn::ReduceSum(kTag, sums);
}

// May miss a NaN, which then shows in the sum of the powers.
HWY_INLINE float LargestOf(const float* x, int64_t size) {
  Vector most = K(-kInfinity);
  ForEachPart(size,
              [&](Part part) HWY_ATTR { most = hn::Max(most, part.Or(part.Load(x), -kInfinity)); });
  return hn::ReduceMax(kTag, most);
}

// Infinity less itself would be NaN.
HWY_INLINE Vector Below(Vector x, float largest) {
  return If(x == K(largest), K(0), x - K(largest));
}
HWY_INLINE Vector Sigmoid(Vector x) { return K(1) / (K(1) + Exp(K(0) - x)); }
HWY_INLINE Vector BySigmoid(Vector gradient, Vector y) { return gradient * (y - y * y); }
HWY_INLINE Vector ByTanh(Vector gradient, Vector y) { return gradient * (K(1) - y * y); }

HWY_INLINE void Scale(float* x, int64_t size, float factor) {
  ForEachPart(size, [&](Part part) HWY_ATTR { part.Store(x, part.Load(x) * K(factor)); });
}

HWY_FLATTEN void Softmax(const Row& row) {
  const float* const x = row.in[0];
  float* const y = row.out[0];
  const float largest = LargestOf(x, row.size);
  const float sum = SumOf(row.size, [&](Part part) HWY_ATTR {
    return part.Store(y, Exp(Below(part.Load(x), largest)));
  });
  *row.out[1] = std::isfinite(largest) && !std::isnan(sum) ? 1 : 0;
  if (!row.flag) {
    ForEachPart(row.size, [&](Part part) HWY_ATTR { part.Store(y, part.Load(y) / K(sum)); });
    return;
  }
  const Vector logarithm = K(std::log(sum));
  ForEachPart(row.size,
              [&](Part part) HWY_ATTR { part.Store(y, Below(part.Load(x), largest) - logarithm); });
}

HWY_FLATTEN void SoftmaxGrad(const Row& row) {
  const auto term = [&](Part part) HWY_ATTR {
    return row.flag ? part.Load(row.in[2]) : part.Load(row.in[2]) * part.Load(row.in[0]);
  };
  const Vector sum = K(SumOf(row.size, term));
  ForEachPart(row.size, [&](Part part) HWY_ATTR {
    const Vector p = row.flag ? Exp(part.Load(row.in[0])) : part.Load(row.in[0]);
    part.Store(row.out[0], (term(part) - p * sum) * If(p == K(0), K(1), K(*row.in[1])));
  });
}

HWY_INLINE auto IsLabel(const Row& row, Part part) {
  return hn::Iota(kTag, static_cast<float>(part.at)) == K(*row.in[1]);
}

HWY_FLATTEN void CrossEntropy(const Row& row) {
  const float largest = LargestOf(row.in[0], row.size);
  const auto shifted = [&](Part part) HWY_ATTR { return Below(part.Load(row.in[0]), largest); };
  const Vector logarithm =
      K(std::log(SumOf(row.size, [&](Part part) HWY_ATTR { return Exp(shifted(part)); })));
  *row.out[0] = SumOf(row.size, [&](Part part) HWY_ATTR {
    return If(IsLabel(row, part), logarithm - shifted(part), K(0));
  });
}

HWY_FLATTEN void CrossEntropyGrad(const Row& row) {
  float* const dx = row.out[0];
  const float largest = LargestOf(row.in[0], row.size);
  const Vector sum = K(SumOf(row.size, [&](Part part) HWY_ATTR {
    return part.Store(dx, Exp(Below(part.Load(row.in[0]), largest)));
  }));
  const Vector is_finite = K(std::isfinite(largest) ? 1 : 0);
  ForEachPart(row.size, [&](Part part) HWY_ATTR {
    const Vector p = part.Load(dx) / sum;
    const Vector slope = (p - If(IsLabel(row, part), K(1), K(0))) * K(*row.in[2]);
    part.Store(dx, slope * If(p == K(0), K(1), is_finite));
  });
}

// A second pass corrects the mean, so that equal values give zeros.
HWY_FLATTEN void Standardize(const Row& row) {
  const auto count = static_cast<float>(row.size);
  float mean = 0;
  const auto deviation = [&](Part part) HWY_ATTR { return part.Load(row.in[0]) - K(mean); };
  for (int pass = 0; row.flag && pass < 2; ++pass) mean += SumOf(row.size, deviation) / count;
  const float squares =
      SumOf(row.size, [&](Part part) HWY_ATTR { return deviation(part) * deviation(part); });
  const Vector scale = K(*row.out[1] = 1 / std::sqrt(squares / count + row.epsilon));
  ForEachPart(row.size,
              [&](Part part) HWY_ATTR { part.Store(row.out[0], deviation(part) * scale); });
}

HWY_FLATTEN void StandardizeGrad(const Row& row) {
  const auto count = static_cast<float>(row.size);
  const auto y = [&](Part part) HWY_ATTR { return part.Load(row.in[0]); };
  const auto dy = [&](Part part) HWY_ATTR { return part.Load(row.in[2]); };
  const Vector along =
      K(SumOf(row.size, [&](Part part) HWY_ATTR { return dy(part) * y(part); }) / count);
  const Vector mean = K(row.flag ? SumOf(row.size, dy) / count : 0);
  ForEachPart(row.size, [&](Part part) HWY_ATTR {
    part.Store(row.out[0], (dy(part) - y(part) * along - mean) * K(*row.in[1]));
  });
}

template <bool kGradient>
HWY_FLATTEN void LstmCell(const Row& row) {
  const int64_t n = row.size;
  ForEachPart(n, [&](Part part) HWY_ATTR {
    const Vector input = Sigmoid(part.Load(row.in[0]));
    const Vector forget = Sigmoid(part.Load(row.in[0] + n));
    const Vector candidate = Tanh(part.Load(row.in[0] + 2 * n));
    const Vector output = Sigmoid(part.Load(row.in[0] + 3 * n));
    const Vector before = part.Load(row.in[1]);
    const Vector cell = forget * before + input * candidate;
    const Vector squashed = Tanh(cell);
    if constexpr (kGradient) {
      const Vector dh = part.Load(row.in[2]);
      const Vector dc = part.Load(row.in[3]) + ByTanh(dh * output, squashed);
      part.Store(row.out[0], BySigmoid(dc * candidate, input));
      part.Store(row.out[0] + n, BySigmoid(dc * before, forget));
      part.Store(row.out[0] + 2 * n, ByTanh(dc * input, candidate));
      part.Store(row.out[0] + 3 * n, BySigmoid(dh * squashed, output));
      part.Store(row.out[1], dc * forget);
    } else {
      part.Store(row.out[0], output * squashed);
      part.Store(row.out[1], cell);
    }
  });
}

template <bool kGradient>
HWY_FLATTEN void GruCell(const Row& row) {
  const int64_t n = row.size;
  ForEachPart(n, [&](Part part) HWY_ATTR {
    const Vector reset = Sigmoid(part.Load(row.in[0]) + part.Load(row.in[1]));
    const Vector update = Sigmoid(part.Load(row.in[0] + n) + part.Load(row.in[1] + n));
    const Vector recalled = part.Load(row.in[1] + 2 * n);
    const Vector candidate = Tanh(part.Load(row.in[0] + 2 * n) + reset * recalled);
    const Vector gap = part.Load(row.in[2]) - candidate;
    if constexpr (kGradient) {
      const Vector dh = part.Load(row.in[3]);
      const Vector slope = part.Store(row.out[0] + 2 * n, ByTanh(dh * (K(1) - update), candidate));
      part.Store(row.out[1] + 2 * n, slope * reset);
      part.Store(row.out[1], part.Store(row.out[0], BySigmoid(slope * recalled, reset)));
      part.Store(row.out[1] + n, part.Store(row.out[0] + n, BySigmoid(dh * gap, update)));
      part.Store(row.out[2], dh * update);
    } else {
      part.Store(row.out[0], candidate + update * gap);
    }
  });
}

HWY_FLATTEN void AttentionWeights(const Row& row) {
  float* const scores = row.out[0];
  const float largest = LargestOf(scores, row.size);
  const float shift = largest == -kInfinity ? 0 : largest;
  const float sum = SumOf(row.size, [&](Part part) HWY_ATTR {
    return part.Store(scores, Exp(part.Load(scores) - K(shift)));
  });
  const float total = sum == 0 ? 1 : sum;
  Scale(scores, row.size, 1 / total);
  *row.out[1] = shift + std::log(total);
}

HWY_FLATTEN void AttentionSlopes(const Row& row) {
  const Vector log_sum = K(*row.in[0]);
  const Vector mean = K(*row.in[1]);
  ForEachPart(row.size, [&](Part part) HWY_ATTR {
    const Vector weights = part.Store(row.out[0], Exp(part.Load(row.out[0]) - log_sum));
    part.Store(row.out[1], (part.Load(row.out[1]) - mean) * weights);
  });
}

}  // namespace

RowFunction FindRowFunction(RowOp op) {
  constexpr RowFunction kFunctions[] = {Softmax,          SoftmaxGrad,      CrossEntropy,
                                        CrossEntropyGrad, Standardize,      StandardizeGrad,
                                        LstmCell<false>,  LstmCell<true>,   GruCell<false>,
                                        GruCell<true>,    AttentionWeights, AttentionSlopes};
  return kFunctions[static_cast<int>(op)];
}

}  // namespace belfry::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace belfry::internal::cpu {

HWY_EXPORT(FindRowFunction);

RowFunction RowFunctionFor(RowOp op) { return HWY_DYNAMIC_DISPATCH(FindRowFunction)(op); }

}  // namespace belfry::internal::cpu
#endif
