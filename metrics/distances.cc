#include "belfry/metrics/distances.h"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>

#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

// A sample a column. Only this type is used, as each further one costs seconds to compile.
using Matrix = Eigen::MatrixXd;
using Solver = Eigen::SelfAdjointEigenSolver<Matrix>;

constexpr int64_t kBlock = 1000;

absl::Status Check(const Tensor& first, const Tensor& second) {
  const Shape& a = first.shape();
  const Shape& b = second.shape();
  if (a.rank() != 2 || b.rank() != 2 || a[1] != b[1] || a[1] < 1 || a[1] > kMaxFeatures) {
    return Invalid("a distance needs from 1 to ", kMaxFeatures, " features a sample, not ",
                   first.type(), " and ", second.type());
  }
  if (a[0] < 2 || b[0] < 2) return Invalid("a distance needs at least two samples on each side");
  for (const Tensor* set : {&first, &second}) {
    for (int64_t i = 0; i < set->num_elements(); ++i) {
      if (!std::isfinite(set->At(i))) return Invalid("a feature is NaN or infinite");
    }
  }
  return absl::OkStatus();
}

// The rows of `set` in the part `index` of `parts`.
Matrix Part(const Tensor& set, int64_t index = 0, int64_t parts = 1) {
  const int64_t begin = set.shape()[0] * index / parts;
  const int64_t end = set.shape()[0] * (index + 1) / parts;
  const Tensor rows = set.Rows(begin, end - begin).Cast(kF64);
  Matrix matrix(set.shape()[1], end - begin);
  std::ranges::copy(rows.values<double>(), matrix.data());
  return matrix;
}

// a' b
Matrix InnerProducts(const Matrix& a, const Matrix& b) { return a.transpose() * b; }

struct Gaussian {
  Eigen::VectorXd mean;
  Matrix covariance;
};

Gaussian Fit(const Tensor& set) {
  const Matrix samples = Part(set);
  const Eigen::VectorXd mean = samples.rowwise().mean();
  const Matrix centred = (samples.colwise() - mean).transpose();
  return {mean, InnerProducts(centred, centred) / static_cast<double>(samples.cols() - 1)};
}

// Of a positive semidefinite matrix. Rounding scatters its zero eigenvalues around zero, and their
// roots would add up to something.
Eigen::VectorXd RootsOfEigenvalues(const Solver& solver) {
  Eigen::VectorXd roots = solver.eigenvalues();
  const double noise = std::max(roots.maxCoeff(), 0.0) * Eigen::NumTraits<double>::epsilon();
  for (double& value : roots) value = value > noise ? std::sqrt(value) : 0;
  return roots;
}

Matrix Kernel(const Matrix& a, const Matrix& b) {
  return (InnerProducts(a, b).array() / static_cast<double>(a.rows()) + 1).cube();
}

double MeanKernelWithin(const Matrix& samples) {
  const Matrix kernel = Kernel(samples, samples);
  return (kernel.sum() - kernel.trace()) / static_cast<double>(kernel.size() - kernel.cols());
}

}  // namespace

absl::StatusOr<double> FrechetDistance(const Tensor& first, const Tensor& second) {
  BELFRY_RETURN_IF_ERROR(Check(first, second));
  const Gaussian a = Fit(first);
  const Gaussian b = Fit(second);
  // With C1 = R R', the product C1 C2 has the eigenvalues of R' C2 R, which is symmetric.
  const Solver of_a(a.covariance);
  const Matrix root = of_a.eigenvectors() * RootsOfEigenvalues(of_a).asDiagonal();
  const Matrix product = InnerProducts(root, InnerProducts(b.covariance, root));
  const Solver of_product(product, Eigen::EigenvaluesOnly);
  if (of_a.info() != Eigen::Success || of_product.info() != Eigen::Success) {
    return absl::InternalError("the eigenvalues of the features' covariance did not converge");
  }
  return std::max(0.0, (a.mean - b.mean).squaredNorm() + a.covariance.trace() +
                           b.covariance.trace() - 2 * RootsOfEigenvalues(of_product).sum());
}

absl::StatusOr<double> KernelDistance(const Tensor& first, const Tensor& second) {
  BELFRY_RETURN_IF_ERROR(Check(first, second));
  const int64_t blocks = (std::min(first.shape()[0], second.shape()[0]) + kBlock - 1) / kBlock;
  double sum = 0;
  for (int64_t block = 0; block < blocks; ++block) {
    const Matrix a = Part(first, block, blocks);
    const Matrix b = Part(second, block, blocks);
    sum += MeanKernelWithin(a) + MeanKernelWithin(b) - 2 * Kernel(a, b).mean();
  }
  return sum / static_cast<double>(blocks);
}

}  // namespace belfry::internal
