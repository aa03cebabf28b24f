#include "belfry/data/dataflow.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "belfry/data/batch_stage.h"
#include "belfry/data/permutation.h"
#include "belfry/data/stage.h"

namespace belfry {
namespace internal {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int64_t kMaxBatchSize = int64_t{1} << 24;

template <typename... Pieces>
absl::Status Require(bool condition, const Pieces&... message) {
  return condition ? absl::OkStatus() : Invalid(message...);
}

absl::Status CheckThreads(int threads) {
  return Require(threads >= 1 && threads <= kMaxThreads, "ParallelMap takes 1 to ", kMaxThreads,
                 " threads, not ", threads);
}

class ArraySource final : public DataSource {
 public:
  explicit ArraySource(Datapoint arrays) : arrays_(std::move(arrays)) {}

  int64_t size() const override { return arrays_[0].shape()[0]; }

  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    Datapoint sample;
    sample.reserve(arrays_.size());
    for (const Tensor& array : arrays_) {
      const Shape& shape = array.shape();
      sample.push_back(array.Rows(index, 1).Reshaped(shape.Subshape(1, shape.rank())));
    }
    return sample;
  }

 private:
  Datapoint arrays_;
};

class SourceStage final : public FlowStage {
 public:
  SourceStage(std::shared_ptr<const DataSource> source, int64_t size)
      : FlowStage({.size = size, .epoch_size = size, .salt = DeriveKey(0, "data")}),
        source_(std::move(source)) {}

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    return ToEntry(source_->Get(request.index));
  }
  SampleOrigin OriginOf(int64_t index) const override { return {source_.get(), index}; }

 private:
  std::shared_ptr<const DataSource> source_;
};

// Starts with the traits of its input.
class TransformStage : public FlowStage {
 protected:
  explicit TransformStage(FlowStagePtr input)
      : FlowStage(input->traits()), input_(std::move(input)) {}

  void DrawAs(std::string_view kind) {
    traits_.is_random = true;
    traits_.salt = DeriveKey(traits_.salt, kind);
  }

  FlowStagePtr input_;
};

class PaddedStage final : public TransformStage {
 public:
  PaddedStage(FlowStagePtr input, SequencePadding padding) : TransformStage(std::move(input)) {
    traits_.padding = std::move(padding);
  }

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    return input_->Get(request);
  }
  SampleOrigin OriginOf(int64_t index) const override { return input_->OriginOf(index); }
};

class MapStage final : public TransformStage {
 public:
  MapStage(FlowStagePtr input, DataFlow::RandomMapFunction function, bool is_random, int threads)
      : TransformStage(std::move(input)), function_(std::move(function)) {
    if (is_random) DrawAs("map");
    traits_.threads = std::max(traits_.threads, threads);
  }

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    BELFRY_ASSIGN_OR_RETURN(FlowEntry entry, input_->Get(request));
    if (!entry.value) return entry;
    RandomStream random(Key(request), request.index);
    BELFRY_ASSIGN_OR_RETURN(FlowEntry mapped, ToEntry(function_(*entry.value, random)));
    mapped.skipped.insert(mapped.skipped.begin(), entry.skipped.begin(), entry.skipped.end());
    return mapped;
  }
  SampleOrigin OriginOf(int64_t index) const override { return input_->OriginOf(index); }

 private:
  DataFlow::RandomMapFunction function_;
};

class ShuffleStage final : public TransformStage {
 public:
  explicit ShuffleStage(FlowStagePtr input) : TransformStage(std::move(input)) {
    DrawAs("shuffle");
  }

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    return input_->Get(request.At(Permute(Key(request), traits_.size, request.index)));
  }
};

class SelectStage final : public TransformStage {
 public:
  SelectStage(FlowStagePtr input, std::vector<int64_t> positions)
      : TransformStage(std::move(input)), positions_(std::move(positions)) {
    traits_.size = traits_.epoch_size = std::ssize(positions_);
  }

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    return input_->Get(request.At(positions_[request.index]));
  }
  SampleOrigin OriginOf(int64_t index) const override {
    return input_->OriginOf(positions_[index]);
  }

 private:
  std::vector<int64_t> positions_;
};

class TakeStage final : public TransformStage {
 public:
  TakeStage(FlowStagePtr input, int64_t count) : TransformStage(std::move(input)) {
    traits_.size = std::min(traits_.size, count);
    traits_.epoch_size = std::min(traits_.epoch_size, count);
  }

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    return input_->Get(request);
  }
  SampleOrigin OriginOf(int64_t index) const override { return input_->OriginOf(index); }
};

class ShardStage final : public TransformStage {
 public:
  ShardStage(FlowStagePtr input, int64_t index, int64_t count)
      : TransformStage(std::move(input)), index_(index), count_(count) {
    const auto share = [&](int64_t size) { return size / count + (index < size % count ? 1 : 0); };
    if (!traits_.is_endless()) traits_.size = share(traits_.size);
    traits_.epoch_size = std::min(traits_.size, std::max<int64_t>(1, share(traits_.epoch_size)));
    if (count > 1) traits_.salt = DeriveKey(DeriveKey(traits_.salt, "shard"), index);
  }

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    if (request.index > (DataFlow::kEndless - 1 - index_) / count_) {
      return Invalid("position ", request.index, " is too far into the data");
    }
    return input_->Get(request.At(request.index * count_ + index_));
  }

 private:
  int64_t index_;
  int64_t count_;
};

class RepeatStage final : public TransformStage {
 public:
  RepeatStage(FlowStagePtr input, int64_t epochs)
      : TransformStage(std::move(input)), epochs_(epochs) {
    traits_.size =
        epochs > DataFlow::kEndless / traits_.size ? DataFlow::kEndless : epochs * traits_.size;
  }

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    const int64_t size = input_->traits().size;
    return input_->Get(
        {request.seed, request.epoch * epochs_ + request.index / size, request.index % size});
  }

 private:
  uint64_t epochs_;
};

class CacheStage final : public TransformStage {
 public:
  CacheStage(FlowStagePtr input, int64_t max_bytes)
      : TransformStage(std::move(input)), free_bytes_(max_bytes) {}

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    std::unique_lock lock(mutex_);
    if (const auto it = entries_.find(request.index); it != entries_.end()) {
      return FlowEntry{.value = it->second};
    }
    lock.unlock();
    BELFRY_ASSIGN_OR_RETURN(FlowEntry entry, input_->Get(request));
    // What stands in for a skipped sample differs from epoch to epoch.
    if (!entry.skipped.empty()) return entry;
    int64_t bytes = kOverheadBytes;
    for (const Tensor& tensor : *entry.value) bytes += kOverheadBytes + tensor.type().bytes();
    lock.lock();
    if (bytes <= free_bytes_ && entries_.emplace(request.index, *entry.value).second) {
      free_bytes_ -= bytes;
    }
    return entry;
  }
  SampleOrigin OriginOf(int64_t index) const override { return input_->OriginOf(index); }

 private:
  static constexpr int64_t kOverheadBytes = 160;

  mutable std::mutex mutex_;
  mutable std::unordered_map<int64_t, Datapoint> entries_;
  mutable int64_t free_bytes_;
};

absl::StatusOr<Datapoint> ApplyAugmentors(const std::vector<Augmentor>& augmentors,
                                          const std::vector<int>& components, Datapoint sample,
                                          RandomStream& random) {
  std::vector<Tensor> images;
  for (const int component : components) {
    if (component < 0 || component >= std::ssize(sample)) {
      return Invalid("cannot augment component ", component, " of a sample that has ",
                     sample.size());
    }
    images.push_back(sample[component]);
  }
  for (const Augmentor& augmentor : augmentors) {
    BELFRY_RETURN_IF_ERROR(augmentor.apply(images, random));
  }
  for (size_t i = 0; i < images.size(); ++i) sample[components[i]] = std::move(images[i]);
  return sample;
}

}  // namespace
}  // namespace internal

using internal::Require;

DataFlow::DataFlow(std::shared_ptr<const DataSource> source) {
  const int64_t size = source == nullptr ? -1 : source->size();
  status_ = Require(size >= 0 && size < kEndless, "a DataFlow needs a source of a finite size");
  stage_ = std::make_shared<internal::SourceStage>(std::move(source), status_.ok() ? size : 0);
}

DataFlow DataFlow::FromArrays(Datapoint arrays) {
  DataFlow failed(nullptr);
  failed.status_ = Require(!arrays.empty(), "FromArrays needs an array");
  for (const Tensor& array : arrays) {
    if (array.shape().rank() == 0 || array.shape()[0] != arrays[0].shape()[0]) {
      failed.status_ = Invalid("arrays need one row for each sample, but they are ",
                               arrays[0].type(), " and ", array.type());
      break;
    }
  }
  if (!failed.status_.ok()) return failed;
  return DataFlow(std::make_shared<internal::ArraySource>(std::move(arrays)));
}

template <typename Stage, typename... Arguments>
DataFlow DataFlow::Then(const absl::Status& check, Arguments&&... arguments) const {
  DataFlow flow = *this;
  flow.status_.Update(check);
  if (flow.status_.ok()) {
    flow.stage_ = std::make_shared<Stage>(stage_, std::forward<Arguments>(arguments)...);
  }
  return flow;
}

int64_t DataFlow::size() const { return stage_->traits().size; }
int64_t DataFlow::epoch_size() const { return stage_->traits().epoch_size; }

absl::StatusOr<FlowEntry> DataFlow::Get(int64_t position, uint64_t seed) const {
  BELFRY_RETURN_IF_ERROR(status_);
  if (position < 0 || position >= size()) {
    return Invalid("data of ", size(), " entries has no position ", position);
  }
  return internal::GetWithoutThrowing(*stage_, {.seed = seed, .index = position});
}

std::string DataFlow::SampleName(int64_t position) const {
  const auto [source, index] = OriginOf(position);
  return source != nullptr ? source->SampleName(index) : "";
}

std::string DataFlow::SampleChecksum(int64_t position) const {
  const auto [source, index] = OriginOf(position);
  return source != nullptr ? source->SampleChecksum(index) : "";
}

internal::SampleOrigin DataFlow::OriginOf(int64_t position) const {
  const bool exists = status_.ok() && position >= 0 && position < size();
  return exists ? stage_->OriginOf(position) : internal::SampleOrigin();
}

DataFlow DataFlow::Map(MapFunction function) const { return ParallelMap(std::move(function), 1); }

DataFlow DataFlow::Map(RandomMapFunction function) const {
  return ParallelMap(std::move(function), 1);
}

DataFlow DataFlow::ParallelMap(MapFunction function, int threads) const {
  auto without_draws = [function = std::move(function)](const Datapoint& sample, RandomStream&) {
    return function(sample);
  };
  return Then<internal::MapStage>(internal::CheckThreads(threads), std::move(without_draws),
                                  /*is_random=*/false, threads);
}

DataFlow DataFlow::ParallelMap(RandomMapFunction function, int threads) const {
  return Then<internal::MapStage>(internal::CheckThreads(threads), std::move(function),
                                  /*is_random=*/true, threads);
}

DataFlow DataFlow::Augment(std::vector<Augmentor> augmentors, std::vector<int> components) const {
  const absl::Status check = Require(!components.empty(), "Augment needs a component");
  const bool is_random = std::ranges::any_of(augmentors, &Augmentor::is_random);
  auto apply = [augmentors = std::move(augmentors), components = std::move(components)](
                   const Datapoint& sample, RandomStream& random) {
    return internal::ApplyAugmentors(augmentors, components, sample, random);
  };
  return Then<internal::MapStage>(check, std::move(apply), is_random, /*threads=*/1);
}

DataFlow DataFlow::Shuffle() const {
  return Then<internal::ShuffleStage>(
      Require(size() != kEndless, "endless data cannot be shuffled; put Shuffle before Repeat"));
}

DataFlow DataFlow::Select(std::vector<int64_t> positions) const {
  const auto bad = std::ranges::find_if(positions, [&](int64_t i) { return i < 0 || i >= size(); });
  const absl::Status check =
      bad == positions.end() ? absl::OkStatus()
                             : Invalid("cannot select position ", *bad, " of ", size(), " entries");
  return Then<internal::SelectStage>(check, std::move(positions));
}

DataFlow DataFlow::Take(int64_t count) const {
  return Then<internal::TakeStage>(Require(count >= 0, "cannot take ", count, " entries"), count);
}

DataFlow DataFlow::Shard(int64_t index, int64_t count) const {
  return Then<internal::ShardStage>(
      Require(index >= 0 && index < count, "there is no shard ", index, " of ", count), index,
      count);
}

DataFlow DataFlow::Repeat(int64_t epochs) const {
  absl::Status check = Require(epochs >= 0, "cannot repeat ", epochs, " times");
  check.Update(Require(size() > 0, "cannot repeat data that has no entries"));
  return Then<internal::RepeatStage>(check, epochs);
}

DataFlow DataFlow::Padded(std::vector<std::optional<double>> values, int64_t limit) const {
  return Then<internal::PaddedStage>(absl::OkStatus(),
                                     internal::SequencePadding{std::move(values), limit});
}

DataFlow DataFlow::Batch(int64_t size, Remainder remainder) const {
  absl::Status check = Require(size >= 1 && size <= internal::kMaxBatchSize, "a batch holds 1 to ",
                               internal::kMaxBatchSize, " samples, not ", size);
  check.Update(Require(remainder == Remainder::kKeep || size <= this->size(), "a batch of ", size,
                       " needs more samples than the ", this->size(),
                       " that there are; make it smaller, or put Repeat before Batch"));
  return Then<internal::BatchStage>(check, size, remainder, 0, size);
}

DataFlow DataFlow::BatchRows(int64_t size, int64_t first, int64_t count) const {
  absl::Status check = Batch(size).status();
  check.Update(Require(first >= 0 && count >= 1 && count <= size - first, "a batch of ", size,
                       " has no ", count, " rows from row ", first, " on"));
  return Then<internal::BatchStage>(check, size, Remainder::kDrop, first, count);
}

DataFlow DataFlow::Cache(int64_t max_bytes) const {
  return Then<internal::CacheStage>(Require(!stage_->traits().is_random,
                                            "a cache would freeze the draws before it; put Cache "
                                            "before Shuffle and all that is random"),
                                    max_bytes);
}

}  // namespace belfry
