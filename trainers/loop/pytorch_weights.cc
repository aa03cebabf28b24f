#include "belfry/trainers/loop/pytorch_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/graph/graph_data.h"

namespace belfry::internal {
namespace {

using Kind = WeightLayout::Kind;

// What ends a variable's name, with dots for slashes, and what PyTorch has there.
constexpr std::pair<std::string_view, std::string_view> kEndings[] = {
    {".gamma", ".weight"}, {".alpha", ".weight"},          {".b", ".bias"},
    {".beta", ".bias"},    {".mean.EMA", ".running_mean"}, {".variance.EMA", ".running_var"}};

// The weight before it is normalized, and the left and right singular vectors.
struct SpectralNames {
  std::string_view original;
  std::string_view u;
  std::string_view v;
};
constexpr SpectralNames kSpectralNames[] = {
    {".weight_orig", ".weight_u", ".weight_v"},
    {".parametrizations.weight.original", ".parametrizations.weight.0._u",
     ".parametrizations.weight.0._v"}};

// The lengths of the slices along the first axis, and their directions.
constexpr std::pair<std::string_view, std::string_view> kWeightNormNames[] = {
    {".weight_g", ".weight_v"},
    {".parametrizations.weight.original0", ".parametrizations.weight.original1"}};

// Axis i of the result is axis axes[i] of `stored`, read in the order orders[i] if there is one.
Tensor Rearranged(const Tensor& stored, const std::vector<int>& axes,
                  const std::map<int, std::vector<int64_t>>& orders) {
  Shape shape;
  std::vector<std::vector<int64_t>> offsets;  // In `stored`, by axis and index of the result.
  for (int i = 0; i < std::ssize(axes); ++i) {
    shape.Append(stored.shape()[axes[i]]);
    std::vector<int64_t>& own = offsets.emplace_back(shape[i]);
    std::iota(own.begin(), own.end(), 0);
    if (const auto order = orders.find(i); order != orders.end()) own = order->second;
    const int64_t stride = stored.shape().Subshape(axes[i] + 1, std::ssize(axes)).num_elements();
    for (int64_t& offset : own) offset *= stride;
  }
  Tensor result(stored.dtype(), shape);
  VisitDType(stored.dtype(), [&]<typename T>(T) {
    const std::span<const T> from = stored.values<T>();
    std::array<int64_t, kMaxRank> place{};
    for (T& element : result.values<T>()) {
      int64_t offset = 0;
      for (int i = 0; i < shape.rank(); ++i) offset += offsets[i][place[i]];
      element = from[offset];
      for (int i = shape.rank() - 1; i >= 0 && ++place[i] == shape[i]; --i) place[i] = 0;
    }
  });
  return result;
}

// The weight over u' W v, where W has a row for each index of `axis`, which is 0 or 1.
absl::StatusOr<Tensor> Normalized(const Tensor& weight, const Tensor& u, const Tensor& v,
                                  int axis) {
  const int rank = weight.shape().rank();
  if (rank < 2 || u.num_elements() != weight.shape()[axis] ||
      u.num_elements() * v.num_elements() != weight.num_elements()) {
    return Invalid("the vectors of its spectral norm do not fit its weight ", weight.shape());
  }
  const int64_t inner = weight.shape().Subshape(axis + 1, rank).num_elements();
  const int64_t rows = u.num_elements();
  Tensor result = weight.Cast(kF64);
  const std::span<double> values = result.values<double>();
  double sigma = 0;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    sigma += u.At(i / inner % rows) * values[i] * v.At(i / inner / rows * inner + i % inner);
  }
  for (double& value : values) value /= sigma;
  return result;
}

// Of the slices along the first axis.
Tensor LengthsOf(const Tensor& weight) {
  Tensor lengths(kF64, {weight.shape()[0]});
  const std::span<double> values = lengths.values<double>();
  for (int64_t i = 0; i < weight.num_elements(); ++i)
    values[i * std::ssize(values) / weight.num_elements()] += weight.At(i) * weight.At(i);
  for (double& value : values) value = std::sqrt(value);
  return lengths;
}

absl::StatusOr<Tensor> WithLengths(const Tensor& directions, const Tensor& lengths) {
  const Shape& shape = lengths.shape();
  if (shape.rank() < 2 || shape.rank() != directions.shape().rank() ||
      shape[0] != directions.shape()[0] || shape[0] != shape.num_elements()) {
    return Invalid("its weight norm ", shape, " is not along the first axis of ",
                   directions.shape());
  }
  const Tensor old = LengthsOf(directions);
  Tensor result = directions.Cast(kF64);
  for (int64_t i = 0; i < result.num_elements(); ++i) {
    const int64_t slice = i * shape[0] / result.num_elements();
    result.values<double>()[i] *= lengths.At(slice) / old.At(slice);
  }
  return result;
}

}  // namespace

std::string WithoutWrappers(std::string_view name) {
  std::vector<std::string_view> parts = absl::StrSplit(name, '.');
  std::erase_if(parts,
                [](std::string_view part) { return part == "module" || part == "_orig_mod"; });
  return absl::StrJoin(parts, ".");
}

PyTorchWeights::PyTorchWeights(const Graph& graph, std::string prefix, StoredArrays& arrays)
    : graph_(graph), prefix_(std::move(prefix)), arrays_(arrays) {
  for (const auto& [name, array] : arrays) {
    wrapped_.emplace(WithoutWrappers(absl::StripPrefix(name, prefix_)), name);
  }
}

// `name` begins with a dot.
std::optional<PyTorchWeights::Array> PyTorchWeights::Extract(const std::string& name) {
  StoredArrays::node_type stored = arrays_.extract(prefix_ + name.substr(1));
  if (stored.empty() && wrapped_.count(name.substr(1)) == 1) {
    stored = arrays_.extract(wrapped_.find(name.substr(1))->second);
  }
  if (stored.empty()) return std::nullopt;
  return std::move(stored.mapped());
}

const WeightLayout& PyTorchWeights::LayoutOf(const Variable& variable) {
  if (layouts_.empty()) layouts_ = FindWeightLayouts(graph_);
  return layouts_[variable.id()];
}

std::optional<PyTorchWeights::Array> PyTorchWeights::Take(const Variable& variable) {
  if (const auto part = parts_.extract(variable.name()))
    return Arranged(variable, part.mapped(), false);
  std::string name = "." + variable.name().substr(std::min(prefix_.size(), variable.name().size()));
  std::ranges::replace(name, '/', '.');
  for (const std::string_view ours : {".W", ".weight"}) {
    if (name.ends_with(ours))
      return TakeWeight(variable, name.substr(0, name.size() - ours.size()));
  }
  std::optional<Array> stored = Extract(name);
  for (const auto& [ours, theirs] : kEndings) {
    if (stored || !name.ends_with(ours)) continue;
    stored = Extract(absl::StrCat(absl::StripSuffix(name, ours), theirs));
  }
  if (!stored || !stored->ok()) return stored;
  const bool is_scalar = variable.shape().rank() == 0 && (*stored)->num_elements() == 1;
  return Arranged(variable, is_scalar ? (*stored)->Reshaped({}) : **stored, false);
}

std::optional<PyTorchWeights::Array> PyTorchWeights::TakeWeight(const Variable& variable,
                                                                const std::string& module) {
  const std::string own_lengths = variable.name() + "/g";
  const bool has_lengths = graph_.data().FindVariable(own_lengths) >= 0;
  if (has_lengths && LayoutOf(variable).kind == Kind::kOutputsFirst)
    return Invalid(
        "PyTorch takes the norms of this weight's rows, and WeightNorm those of its columns");
  if (const std::optional<Array> plain = Extract(module + ".weight")) {
    BELFRY_RETURN_IF_ERROR(plain->status());
    if (has_lengths && (*plain)->shape().rank() > 0) parts_[own_lengths] = LengthsOf(**plain);
    return Arranged(variable, **plain, true);
  }
  for (const auto& [g, v] : kWeightNormNames) {
    // The lengths first, as a spectral norm has a weight_v too.
    const std::optional<Array> stored = Extract(absl::StrCat(module, g));
    if (!stored) continue;
    BELFRY_ASSIGN_OR_RETURN(const Tensor lengths, *stored);
    BELFRY_ASSIGN_OR_RETURN(
        const Tensor directions,
        Extract(absl::StrCat(module, v)).value_or(Invalid("the file has only its lengths")));
    BELFRY_ASSIGN_OR_RETURN(const Tensor whole, WithLengths(directions, lengths));
    if (has_lengths) parts_[own_lengths] = lengths.Reshaped({lengths.num_elements()});
    return Arranged(variable, has_lengths ? directions : whole, true);
  }
  for (const SpectralNames& names : kSpectralNames) {
    const std::optional<Array> original = Extract(absl::StrCat(module, names.original));
    if (!original) continue;
    const Array absent = Invalid("the file lacks the vectors of its spectral norm");
    const Array u = Extract(absl::StrCat(module, names.u)).value_or(absent);
    const Array v = Extract(absl::StrCat(module, names.v)).value_or(absent);
    BELFRY_RETURN_IF_ERROR(original->status());
    const Kind kind = LayoutOf(variable).kind;
    const std::string own_vector = variable.name() + "/u";
    if (graph_.data().FindVariable(own_vector) < 0) {  // The model takes the weight as it is.
      BELFRY_RETURN_IF_ERROR(u.ok() ? v.status() : u.status());
      BELFRY_ASSIGN_OR_RETURN(
          const Tensor normalized,
          Normalized(**original, *u, *v, kind == Kind::kTransposedFilter ? 1 : 0));
      return Arranged(variable, normalized, true);
    }
    if (kind == Kind::kTransposedFilter) {
      return Invalid("PyTorch takes the spectral norm of a transposed convolution along another ",
                     "axis than SpectralNorm does; leave it out of SpectralNorm's pattern");
    }
    // Ours runs along the weight's last axis.
    if (const Array& ours = kind == Kind::kOutputsFirst ? v : u; ours.ok()) {
      parts_[own_vector] = ours->Reshaped({ours->num_elements(), 1});
    }
    return Arranged(variable, **original, true);
  }
  return std::nullopt;
}

PyTorchWeights::Array PyTorchWeights::Arranged(const Variable& variable, const Tensor& stored,
                                               bool is_weight) {
  const WeightLayout& layout = LayoutOf(variable);
  const Shape& shape = stored.shape();
  std::vector<int> axes(shape.rank());
  std::iota(axes.begin(), axes.end(), 0);
  const bool is_filter = layout.kind == Kind::kFilter || layout.kind == Kind::kTransposedFilter;
  if (is_weight && (shape.rank() >= 4 || (shape.rank() == 3 && is_filter))) {
    std::ranges::rotate(axes, axes.begin() + 2);  // Its first two axes come last, and exchanged.
    std::iter_swap(axes.end() - 1, axes.end() - 2);
  }
  if (is_weight && shape.rank() == 2) {
    if (layout.kind == Kind::kUnknown && shape[0] == shape[1] && shape[0] > 1) {
      return Invalid("the model neither multiplies by this square matrix nor looks rows up in it, ",
                     "so it may or may not need transposing; store it under the variable's name");
    }
    const bool is_alike = layout.kind == Kind::kUnknown ? shape == variable.shape()
                                                        : layout.kind == Kind::kOutputsFirst;
    if (!is_alike) axes = {1, 0};
  }
  if (layout.is_ambiguous) {
    return Invalid("the model flattens or shuffles channels in a way that no order of its weights ",
                   "makes equal to PyTorch's, which has channels first");
  }
  Shape arranged;
  for (const int axis : axes) arranged.Append(shape[axis]);
  return arranged == variable.shape() ? Rearranged(stored, axes, layout.orders)
                                      : Rearranged(stored, axes, {});
}

}  // namespace belfry::internal
