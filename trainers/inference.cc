#include "belfry/trainers/inference.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/trainers/batch_split.h"
#include "belfry/trainers/weighted.h"
#include "belfry/trainers/weighted_internal.h"

namespace belfry {
namespace {

bool HasRowForEachSample(const Output& x) { return x.rank() > 0 && x.shape()[0] == kAny; }

Tensor AverageScalars(std::span<const Tensor> parts, std::span<const double> weights,
                      double total) {
  double sum = 0;
  for (size_t tower = 0; tower < parts.size(); ++tower) sum += parts[tower].At(0) * weights[tower];
  const DType dtype = parts[0].dtype();
  return Tensor::Scalar(total > 0 ? sum / total : 0, IsFloat(dtype) ? dtype : kF64);
}

absl::StatusOr<Tensor> JoinRows(std::span<const Tensor> parts) {
  if (parts.size() == 1) return parts[0];
  TensorType type = parts[0].type();
  type.shape[0] = kAny;
  int64_t rows = 0;
  for (const Tensor& part : parts) {
    if (part.dtype() != type.dtype || !part.shape().IsCompatibleWith(type.shape)) {
      return Invalid("the towers give ", parts[0].type(), " and ", part.type(),
                     ", which cannot be joined along the first axis");
    }
    rows += part.shape()[0];
  }
  type.shape[0] = rows;
  BELFRY_ASSIGN_OR_RETURN(Tensor joined, Tensor::Allocate(type));
  auto next = joined.bytes().begin();
  for (const Tensor& part : parts) next = std::ranges::copy(part.bytes(), next).out;
  return joined;
}

}  // namespace

Inference::Inference(Session& session, InputSpecs inputs, std::vector<TowerHandle> towers,
                     std::optional<TowerHandle> single)
    : session_(&session),
      inputs_(std::move(inputs)),
      towers_(std::move(towers)),
      single_(std::move(single)) {}

absl::StatusOr<std::vector<Tensor>> Inference::Run(const Datapoint& batch,
                                                   const std::vector<std::string>& names,
                                                   int64_t draw, const NamedFeeds& feeds) const {
  BELFRY_ASSIGN_OR_RETURN(std::vector<WeightedTensor> weighted,
                          RunWeighted(batch, names, draw, feeds));
  std::vector<Tensor> values;
  for (WeightedTensor& each : weighted) values.push_back(std::move(each.value));
  return values;
}

absl::StatusOr<std::vector<Inference::WeightedTensor>> Inference::RunWeighted(
    const Datapoint& batch, const std::vector<std::string>& names, int64_t draw,
    const NamedFeeds& feeds) const {
  BELFRY_ASSIGN_OR_RETURN(int64_t samples, internal::CountSamples(batch, inputs_, kAny));
  for (const auto& [name, value] : feeds) {
    BELFRY_ASSIGN_OR_RETURN(const Output node, towers_[0].Find(name));
    if (value.dtype() != node.dtype() || !value.shape().IsCompatibleWith(node.shape())) {
      return Invalid(internal::Quoted(name), " is ", node.type(), " and cannot be fed ",
                     value.type());
    }
    if (!HasRowForEachSample(node)) continue;
    if (samples != kAny && value.shape()[0] != samples) {
      return Invalid("there are ", samples, " samples, but ", value.shape()[0], " for ",
                     internal::Quoted(name));
    }
    samples = value.shape()[0];
  }
  if (samples == kAny) samples = std::ssize(towers_);
  if (samples == 0) return Invalid("the batch has no samples");
  std::span<const TowerHandle> used = towers_;
  if (samples < std::ssize(used)) used = single_ ? std::span(&*single_, 1) : used.first(samples);

  RunRequest request{.run_count = draw, .full_precision = true};
  internal::SplitBatch(batch, samples, used, request.feeds);
  for (const auto& [name, value] : feeds) {
    for (int64_t tower = 0; tower < std::ssize(used); ++tower) {
      BELFRY_ASSIGN_OR_RETURN(const Output node, used[tower].Find(name));
      const auto [first, count] = internal::RowsOfTower(samples, std::ssize(used), tower);
      std::erase_if(request.feeds, [&](const Feed& feed) { return feed.node == node; });
      request.feeds.push_back({node, HasRowForEachSample(node) ? value.Rows(first, count) : value});
    }
  }
  for (const std::string& name : names) {
    for (const TowerHandle& tower : used) {
      BELFRY_ASSIGN_OR_RETURN(request.fetches.emplace_back(), tower.Find(name));
    }
  }
  std::map<size_t, size_t> weight_places;  // Among the fetches, by the place of the value.
  for (size_t i = 0; i < names.size() * used.size(); ++i) {
    if (const Output weight = internal::WeightOf(request.fetches[i])) {
      weight_places[i] = request.fetches.size();
      request.fetches.push_back(weight);
    }
  }
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> fetched, session_->Run(request));

  std::vector<WeightedTensor> results;
  for (size_t i = 0; i < names.size(); ++i) {
    std::vector<double> weights;
    for (size_t tower = 0; tower < used.size(); ++tower) {
      const auto own = weight_places.find(i * used.size() + tower);
      weights.push_back(own != weight_places.end()
                            ? fetched[own->second].At(0)
                            : internal::RowsOfTower(samples, std::ssize(used), tower).count);
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    const auto parts = std::span(fetched).subspan(i * used.size(), used.size());
    absl::StatusOr<Tensor> result =
        parts[0].shape().rank() == 0 ? AverageScalars(parts, weights, total) : JoinRows(parts);
    BELFRY_RETURN_IF_ERROR(WithContext(result.status(), internal::Quoted(names[i])));
    results.push_back({*std::move(result), total});
  }
  return results;
}

}  // namespace belfry
