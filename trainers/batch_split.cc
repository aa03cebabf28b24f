#include "belfry/trainers/batch_split.h"

#include "belfry/base/status.h"
#include "belfry/base/text.h"

namespace belfry::internal {

absl::StatusOr<int64_t> CountSamples(const Datapoint& batch, const InputSpecs& inputs,
                                     int64_t fallback, bool takes_pixels) {
  if (batch.size() > inputs.size()) {
    return Invalid("the batch has ", batch.size(), " tensors, but the model has ", inputs.size(),
                   " inputs");
  }
  const InputSpec* counted = nullptr;
  int64_t samples = fallback;
  for (size_t i = 0; i < batch.size(); ++i) {
    const InputSpec& input = inputs[i];
    const Shape& shape = batch[i].shape();
    Shape wanted = input.shape;
    if (wanted.rank() > 0) wanted[0] = kAny;  // The input's own size is that of one tower.
    const bool is_pixels = takes_pixels && batch[i].dtype() == kU8 && input.dtype == kF32;
    if ((batch[i].dtype() != input.dtype && !is_pixels) || !shape.IsCompatibleWith(wanted)) {
      return Invalid("the input ", Quoted(input.name), " is ", TensorType{input.dtype, input.shape},
                     ", but the batch gives ", batch[i].type());
    }
    if (shape.rank() == 0) continue;
    if (counted != nullptr && shape[0] != samples) {
      return Invalid("the batch has ", samples, " samples for ", Quoted(counted->name), ", but ",
                     shape[0], " for ", Quoted(input.name));
    }
    counted = &input;
    samples = shape[0];
  }
  return samples;
}

RowRange RowsOfTowers(int64_t samples, int64_t towers, int64_t first, int64_t end) {
  const auto start = [&](int64_t tower) {
    return samples / towers * tower + std::min(tower, samples % towers);
  };
  return {start(first), start(end) - start(first)};
}

absl::Status PartialBatches::Split(const Datapoint& batch, std::span<const TowerHandle> towers,
                                   std::vector<Feed>& feeds) {
  feeds.clear();
  blanks_.resize(batch.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    TensorType type = batch[i].type();
    if (type.shape.rank() > 0) type.shape[0] = RowsOfTower(samples_, std::ssize(towers), 0).count;
    if (blanks_[i].type() == type) continue;
    BELFRY_ASSIGN_OR_RETURN(blanks_[i], Tensor::Allocate(type));
  }
  for (int64_t tower = 0; tower < std::ssize(towers); ++tower) {
    const auto [first, count] = RowsOfTower(samples_, std::ssize(towers), tower);
    const bool is_own = first >= rows_.first && first < rows_.first + rows_.count;
    for (size_t i = 0; i < batch.size(); ++i) {
      feeds.push_back({towers[tower].inputs[i], batch[i].shape().rank() == 0 ? batch[i]
                                                : is_own ? batch[i].Rows(first - rows_.first, count)
                                                         : blanks_[i].Rows(0, count)});
    }
  }
  return absl::OkStatus();
}

void SplitBatch(const Datapoint& batch, int64_t samples, std::span<const TowerHandle> towers,
                std::vector<Feed>& feeds) {
  feeds.clear();
  for (int64_t tower = 0; tower < std::ssize(towers); ++tower) {
    const auto [first, count] = RowsOfTower(samples, std::ssize(towers), tower);
    for (size_t i = 0; i < batch.size(); ++i) {
      feeds.push_back({towers[tower].inputs[i],
                       batch[i].shape().rank() == 0 ? batch[i] : batch[i].Rows(first, count)});
    }
  }
}

}  // namespace belfry::internal
