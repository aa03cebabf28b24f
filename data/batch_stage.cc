#include "belfry/data/batch_stage.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <iterator>
#include <thread>

#include "belfry/data/permutation.h"

namespace belfry::internal {
namespace {

constexpr uint64_t kLeastPaddedLength = 8;

void PadSequences(std::vector<Datapoint>& samples, const SequencePadding& padding) {
  for (size_t component = 0; component < padding.values.size(); ++component) {
    std::vector<Tensor*> sequences;
    int64_t longest = 0;
    for (Datapoint& sample : samples) {
      if (!padding.values[component] || component >= sample.size() ||
          sample[component].shape().rank() == 0)
        continue;
      longest = std::max(longest, sequences.emplace_back(&sample[component])->shape()[0]);
    }
    const auto round =
        static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(longest, kLeastPaddedLength)));
    for (Tensor* const sequence : sequences) {
      Shape shape = sequence->shape();
      shape[0] = longest <= padding.limit ? std::min(round, padding.limit) : round;
      if (shape == sequence->shape()) continue;
      Tensor padded = Tensor::Full(sequence->dtype(), shape, padding.values[component].value_or(0));
      std::ranges::copy(sequence->bytes(), padded.bytes().begin());
      *sequence = std::move(padded);
    }
  }
}

absl::StatusOr<Datapoint> Stack(const std::vector<Datapoint>& samples) {
  const Datapoint& first = samples.front();
  for (const Datapoint& sample : samples) {
    if (sample.size() != first.size()) {
      return Invalid("cannot batch samples of ", first.size(), " and ", sample.size(),
                     " components");
    }
  }
  Datapoint batch;
  for (size_t component = 0; component < first.size(); ++component) {
    const TensorType& type = first[component].type();
    Shape shape = {std::ssize(samples)};
    for (const int64_t size : type.shape) shape.Append(size);
    BELFRY_ASSIGN_OR_RETURN(batch.emplace_back(), Tensor::Allocate({type.dtype, shape}));
    auto out = batch.back().bytes().begin();
    for (const Datapoint& sample : samples) {
      if (sample[component].type() != type) {
        return Invalid("cannot batch ", type, " with ", sample[component].type(), " in component ",
                       component, "; resize or crop the samples first, or use Padded");
      }
      out = std::ranges::copy(sample[component].bytes(), out).out;
    }
  }
  return batch;
}

}  // namespace

BatchStage::BatchStage(FlowStagePtr input, int64_t batch_size, Remainder remainder,
                       int64_t first_row, int64_t rows)
    : FlowStage(input->traits()),
      input_(std::move(input)),
      batch_size_(batch_size),
      remainder_(remainder),
      first_row_(first_row),
      rows_(rows) {
  const auto batches = [&](int64_t count) {
    return count / batch_size + (remainder == Remainder::kKeep && count % batch_size != 0 ? 1 : 0);
  };
  if (!traits_.is_endless()) traits_.size = batches(traits_.size);
  traits_.epoch_size = std::min(traits_.size, std::max<int64_t>(1, batches(traits_.epoch_size)));
  traits_.threads = 1;
  traits_.padding = {};
  traits_.salt = DeriveKey(traits_.salt, "batch");
}

absl::StatusOr<FlowEntry> BatchStage::Get(const FlowRequest& request) const {
  if (request.index >= DataFlow::kEndless / batch_size_) {
    return Invalid("batch ", request.index, " is too far into the data");
  }
  // All parts of a batch must be padded alike, so each reads the whole.
  const SequencePadding& padding = input_->traits().padding;
  const bool reads_more = !padding.values.empty() && rows_ < batch_size_;
  const int64_t first = request.index * batch_size_ + (reads_more ? 0 : first_row_);
  const int64_t count = std::min(reads_more ? batch_size_ : rows_, input_->traits().size - first);
  std::vector<absl::StatusOr<FlowEntry>> entries(count);
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    // Those before a failed one are all taken, so the first error is the same for any threads.
    for (int64_t i = next++; i < count; i = next++) {
      entries[i] = GetSample(request.At(first + i));
      if (!entries[i].ok()) next = count;
    }
  };
  {
    std::vector<std::jthread> helpers(std::min<int64_t>(input_->traits().threads, count) - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
  }

  FlowEntry batch;
  std::vector<Datapoint> samples;
  samples.reserve(count);
  for (absl::StatusOr<FlowEntry>& entry : entries) {
    if (!entry.ok()) return entry.status();
    if (entry->value) samples.push_back(*std::move(entry->value));
    std::ranges::move(entry->skipped, std::back_inserter(batch.skipped));
  }
  PadSequences(samples, padding);
  if (reads_more)
    samples = std::vector(samples.begin() + first_row_, samples.begin() + first_row_ + rows_);
  if (!samples.empty()) {
    BELFRY_ASSIGN_OR_RETURN(batch.value, Stack(samples));
  }
  return batch;
}

absl::StatusOr<FlowEntry> BatchStage::GetSample(const FlowRequest& request) const {
  BELFRY_ASSIGN_OR_RETURN(FlowEntry entry, GetWithoutThrowing(*input_, request));
  if (entry.value || remainder_ == Remainder::kKeep) return entry;

  // A search of a whole pass, in an order and with draws of its own: it depends on nothing but the
  // request, favours no sample, and finds one if there is any.
  const FlowTraits& input = input_->traits();
  const int64_t range = input.is_endless() ? input.epoch_size : input.size;
  const uint64_t key = DeriveKey(Key(request), request.index);
  for (int64_t attempt = 0; attempt < range; ++attempt) {
    const FlowRequest other = {key, request.epoch, Permute(key, range, attempt)};
    BELFRY_ASSIGN_OR_RETURN(FlowEntry found, GetWithoutThrowing(*input_, other));
    std::ranges::move(found.skipped, std::back_inserter(entry.skipped));
    entry.value = std::move(found.value);
    if (entry.value) return entry;
  }
  return NothingUsableError(entry.skipped);
}

}  // namespace belfry::internal
