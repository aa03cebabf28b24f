#include "belfry/runtime/plan/packed_constants.h"

#include <map>
#include <mutex>
#include <utility>

#include "belfry/base/status.h"

namespace belfry::internal {

absl::StatusOr<std::shared_ptr<const PackedConstant>> SharePacked(
    const Tensor& source, const std::string& format,
    absl::FunctionRef<absl::StatusOr<Tensor>()> pack) {
  static std::mutex mutex;
  static std::map<std::pair<const void*, std::string>, std::weak_ptr<const PackedConstant>> known;
  const std::lock_guard lock(mutex);
  const std::pair<const void*, std::string> key(source.bytes().data(), format);
  if (auto held = known[key].lock()) return held;
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  BELFRY_ASSIGN_OR_RETURN(Tensor packed, pack());
  auto made = std::make_shared<const PackedConstant>(source, std::move(packed));
  known[key] = made;
  return made;
}

}  // namespace belfry::internal
