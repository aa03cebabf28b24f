#include "belfry/trainers/loop/shared_checkpoint.h"

#include <array>

#include "belfry/base/status.h"
#include "belfry/runtime/cluster/agreement.h"

namespace belfry::internal {
namespace {

// Each call sends its argument from the chief, and replaces it elsewhere. The first error ends it.
class Relay {
 public:
  explicit Relay(Network& network) : network_(network) {}

  const absl::Status& status() const { return status_; }

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void Pass(T& value) {
    PassBytes(std::as_writable_bytes(std::span(&value, 1)));
  }

  void Pass(std::string& text) {
    size_t size = text.size();
    Pass(size);
    if (status_.ok()) text.resize(size);
    PassBytes(std::as_writable_bytes(std::span(text)));
  }

  void Pass(Tensor& tensor) {
    struct {
      DType dtype;
      size_t rank;
      std::array<int64_t, kMaxRank> sizes;
    } type{tensor.dtype(), tensor.shape().dims().size()};
    std::ranges::copy(tensor.shape(), type.sizes.begin());
    Pass(type);
    if (status_.ok() && network_.rank() != 0) {
      absl::StatusOr<Tensor> made =
          Tensor::Allocate({type.dtype, Shape(std::span(type.sizes).first(type.rank))});
      status_ = made.status();
      tensor = std::move(made).value_or(Tensor());
    }
    PassBytes(tensor.bytes());
  }

  template <typename T>
  void Pass(std::map<std::string, T>& entries) {
    std::vector<std::string> names;
    for (const auto& [name, value] : entries) names.push_back(name);
    size_t count = names.size();
    Pass(count);
    if (status_.ok()) names.resize(count);
    for (std::string& name : names) {
      Pass(name);
      Pass(entries[name]);
    }
  }

 private:
  void PassBytes(std::span<std::byte> bytes) {
    if (status_.ok()) status_ = network_.Broadcast(bytes, 0);
  }

  Network& network_;
  absl::Status status_;
};

}  // namespace

absl::Status ShareCheckpoint(const Cluster& cluster, std::optional<Checkpoint>& checkpoint) {
  BELFRY_ASSIGN_OR_RETURN(
      const std::vector<int64_t> have_one,
      AllGather(cluster.network(), "opening the run's folder", checkpoint.has_value()));
  if (have_one[0] == 0) return absl::OkStatus();
  if (cluster.rank() != 0) checkpoint.emplace();
  Relay relay(cluster.network());
  relay.Pass(checkpoint->step);
  relay.Pass(checkpoint->seed);
  relay.Pass(checkpoint->data_position);
  relay.Pass(checkpoint->state);
  relay.Pass(checkpoint->variables);
  return relay.status();
}

}  // namespace belfry::internal
