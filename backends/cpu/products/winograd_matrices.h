// The matrices of Winograd's algorithm, derived at compile time from its interpolation points.
//
// With n = m + r - 1 points, the m outputs y[i] = sum over k of x[i + k] f[k] are
// Outputs' ((Inputs x) * (Taps f)), where * is elementwise and ' transposes. The two gradients use
// the same three matrices, each with another one transposed.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_MATRICES_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_MATRICES_H_

#include <array>

namespace belfry::internal::cpu {

inline constexpr int kMinPoints = 4;
inline constexpr int kMaxPoints = 8;

// One row for each point. The first rows come in pairs, for a point and its negative, which differ
// only in the sign of their odd columns and so share their multiplications.
struct PointMatrix {
  int rows = 0;
  int columns = 0;
  std::array<std::array<float, kMaxPoints>, kMaxPoints> at = {};

  constexpr int pairs() const { return (rows - 1) / 2; }
};

namespace winograd {

// Point `index` of n: pairs, then zero if n is even. The last point is infinity. The pairs are
// multiples of 1/8, searched for to magnify the product's rounding errors little.
constexpr double Point(int n, int index) {
  constexpr double kPairs[][3] = {
      {1}, {0.375, 1.25}, {0.625, 1.5}, {0.25, 0.875, 1.75}, {0.5, 1, 2}};
  return kPairs[n - kMinPoints][index / 2 % 3] * (index % 2 == 0 ? 1 : -1) *
         (index < (n - 1) / 2 * 2);
}

// The coefficients of the polynomial whose roots are the finite points other than `index`, negated
// where that makes the rows of a pair alike.
constexpr std::array<double, kMaxPoints> Basis(int n, int index) {
  std::array<double, kMaxPoints> terms = {index % 2 == 1 && n % 2 == 1 ? -1.0 : 1.0};
  for (int root = 0; root < n - 1; ++root) {
    if (root == index) continue;
    for (int i = n - 1; i >= 0; --i)
      terms[i] = (i > 0 ? terms[i - 1] : 0) - Point(n, root) * terms[i];
  }
  return terms;
}

constexpr PointMatrix Inputs(int n) {
  PointMatrix matrix = {n, n};
  for (int row = 0; row < n; ++row) {
    for (int i = 0; i < n; ++i) matrix.at[row][i] = static_cast<float>(Basis(n, row)[i]);
  }
  return matrix;
}

// Evaluates a polynomial with `columns` coefficients at each point. If `normalized`, divides by the
// value of the point's Basis() there.
constexpr PointMatrix Evaluation(int n, int columns, bool normalized) {
  PointMatrix matrix = {n, columns};
  for (int row = 0; row < n - 1; ++row) {
    double value = 0;
    for (int i = n - 1; i >= 0; --i) value = value * Point(n, row) + Basis(n, row)[i];
    double power = normalized ? 1 / value : 1;
    for (int i = 0; i < columns; ++i, power *= Point(n, row)) {
      matrix.at[row][i] = static_cast<float>(power);
    }
  }
  matrix.at[n - 1][columns - 1] = 1;
  return matrix;
}

constexpr PointMatrix Outputs(int n, int taps) { return Evaluation(n, n - taps + 1, false); }
constexpr PointMatrix Taps(int n, int taps) { return Evaluation(n, taps, true); }

}  // namespace winograd
}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_MATRICES_H_
