#include "belfry/runtime/device/feed_staging.h"

#include <algorithm>

#include "belfry/base/status.h"

namespace belfry::internal {

std::optional<int64_t> FeedStaging::FindSent(const Tensor& value) const {
  int64_t offset = 0;
  for (const Tensor& sent : sent_) {
    if (sent.bytes().data() == value.bytes().data() && sent.type() == value.type()) return offset;
    offset += StagedBytes(sent.type());
  }
  return std::nullopt;
}

absl::Status FeedStaging::Reserve(std::span<const Delivery> feeds,
                                  std::span<const Tensor> next_feeds) {
  int64_t bytes = 0;
  for (const Delivery& feed : feeds)
    bytes += FindSent(*feed.value) ? 0 : StagedBytes(feed.value->type());
  if (bytes > unannounced_bytes_) {
    BELFRY_ASSIGN_OR_RETURN(unannounced_, device_.AllocateStaging(bytes));
    unannounced_bytes_ = bytes;
  }
  if (next_feeds.empty()) return absl::OkStatus();

  Slot& slot = slots_[1 - last_];
  if (!slot.landed) {
    BELFRY_ASSIGN_OR_RETURN(slot.landed, device_.CreateEvent());
  }
  BELFRY_RETURN_IF_ERROR(slot.landed->Synchronize());  // In case no run waited for it.
  bytes = 0;
  for (const Tensor& value : next_feeds) bytes += StagedBytes(value.type());
  if (bytes <= slot.bytes) return absl::OkStatus();
  BELFRY_ASSIGN_OR_RETURN(slot.pinned, device_.AllocateStaging(bytes));
  BELFRY_ASSIGN_OR_RETURN(slot.landing, device_.Allocate(bytes));
  slot.bytes = bytes;
  return absl::OkStatus();
}

absl::Status FeedStaging::Deliver(std::span<const Delivery> feeds) {
  Stream& stream = device_.stream();
  std::byte* pinned = unannounced_.get();
  bool has_waited = false;
  for (const auto& [value, to] : feeds) {
    const std::byte* from = pinned;
    if (const std::optional<int64_t> offset = FindSent(*value)) {
      if (!std::exchange(has_waited, true)) {
        BELFRY_RETURN_IF_ERROR(stream.Wait(*slots_[last_].landed));
      }
      from = slots_[last_].landing.get() + *offset;
    } else {
      std::ranges::copy(value->bytes(), pinned);
      pinned += StagedBytes(value->type());
    }
    BELFRY_RETURN_IF_ERROR(stream.Copy(to, from, value->type().bytes()));
  }
  if (has_waited) sent_.clear();  // Their owner may now change them.
  return absl::OkStatus();
}

absl::Status FeedStaging::SendAhead(std::span<const Tensor> next_feeds) {
  if (next_feeds.empty()) return absl::OkStatus();
  sent_.clear();
  const Slot& slot = slots_[last_ = 1 - last_];
  int64_t bytes = 0;
  for (const Tensor& value : next_feeds) {
    std::ranges::copy(value.bytes(), slot.pinned.get() + bytes);
    bytes += StagedBytes(value.type());
  }
  Stream& stream = device_.stream(StreamUse::kInput);
  BELFRY_RETURN_IF_ERROR(stream.Copy(slot.landing.get(), slot.pinned.get(), bytes));
  BELFRY_RETURN_IF_ERROR(stream.Record(*slot.landed));
  sent_.assign(next_feeds.begin(), next_feeds.end());
  return absl::OkStatus();
}

}  // namespace belfry::internal
