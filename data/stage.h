// One link in the chain behind a DataFlow.
#ifndef BELFRY_DATA_STAGE_H_
#define BELFRY_DATA_STAGE_H_

#include <cstdint>
#include <memory>

#include "belfry/base/status.h"
#include "belfry/data/dataflow.h"

namespace belfry::internal {

struct FlowRequest {
  uint64_t seed = 0;
  uint64_t epoch = 0;
  int64_t index = 0;

  FlowRequest At(int64_t other_index) const { return {seed, epoch, other_index}; }
};

// What DataFlow::Padded() asks of a later batch.
struct SequencePadding {
  std::vector<std::optional<double>> values;
  int64_t limit = 0;
};

struct FlowTraits {
  int64_t size = 0;
  int64_t epoch_size = 0;
  int threads = 1;         // Over how many a batch of these entries is spread.
  bool is_random = false;  // Whether entries depend on the seed and the epoch.
  // Tells one stage's draws from another's. Stored runs rely on how it is derived.
  uint64_t salt = 0;
  SequencePadding padding;

  bool is_endless() const { return size == DataFlow::kEndless; }
};

// Where an entry comes from. It has no source if that depends on the seed, or is not one sample.
struct SampleOrigin {
  const DataSource* source = nullptr;
  int64_t index = 0;
};

// Safe for several threads at once.
class FlowStage {
 public:
  virtual ~FlowStage() = default;

  const FlowTraits& traits() const { return traits_; }
  // Requires an index below the size.
  virtual absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const = 0;
  virtual SampleOrigin OriginOf(int64_t /*index*/) const { return {}; }

 protected:
  explicit FlowStage(const FlowTraits& traits) : traits_(traits) {}

  // For the draws of this stage in the request's epoch.
  uint64_t Key(const FlowRequest& request) const {
    return DeriveKey(DeriveKey(request.seed, traits_.salt), request.epoch);
  }

  FlowTraits traits_;
};

using FlowStagePtr = std::shared_ptr<const FlowStage>;

// Like Get(), but what a user's code throws becomes an error.
absl::StatusOr<FlowEntry> GetWithoutThrowing(const FlowStage& stage, const FlowRequest& request);

// The entry for what a source or a mapped function returned.
absl::StatusOr<FlowEntry> ToEntry(absl::StatusOr<Datapoint> result);

// `skipped` holds at least one of the samples.
absl::Status NothingUsableError(const std::vector<SkippedSample>& skipped);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_STAGE_H_
