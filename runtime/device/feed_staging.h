// Carries feeds to a device that has memory of its own.
//
// A feed that was announced a run ahead has crossed by then, beside that run's computation: through
// one of two pinned buffers, into its twin on the device. Only a copy within the device is left.
// Any other feed crosses at the start of its run.
#ifndef BELFRY_RUNTIME_DEVICE_FEED_STAGING_H_
#define BELFRY_RUNTIME_DEVICE_FEED_STAGING_H_

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "belfry/base/tensor.h"
#include "belfry/runtime/device/device.h"

namespace belfry::internal {

// What a tensor takes of staging memory, so that the next one is aligned. Never 0.
inline int64_t StagedBytes(const TensorType& type) {
  constexpr int64_t kAlignment = 256;
  return (type.bytes() / kAlignment + 1) * kAlignment;
}

// Each run calls the three in their order, and drains the compute stream before the next.
class FeedStaging {
 public:
  struct Delivery {
    const Tensor* value;
    void* to;
  };

  explicit FeedStaging(Device& device) : device_(device) {}

  absl::Status Reserve(std::span<const Delivery> feeds, std::span<const Tensor> next_feeds);
  // Later work on the compute stream sees the feeds.
  absl::Status Deliver(std::span<const Delivery> feeds);
  absl::Status SendAhead(std::span<const Tensor> next_feeds);

 private:
  struct Slot {
    int64_t bytes = 0;
    Buffer pinned;
    Buffer landing;
    std::unique_ptr<Event> landed;
  };

  // Its offset in the slot that was sent last.
  std::optional<int64_t> FindSent(const Tensor& value) const;

  Device& device_;
  std::array<Slot, 2> slots_;
  int last_ = 0;
  // What that slot holds. Keeping the tensors keeps others from taking their addresses.
  std::vector<Tensor> sent_;
  Buffer unannounced_;
  int64_t unannounced_bytes_ = 0;
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_DEVICE_FEED_STAGING_H_
