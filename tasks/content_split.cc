#include "belfry/tasks/content_split.h"

#include <map>

#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

// Each sample is its own position. Equal ones are told apart by how many came before.
class Positions final : public DataSource {
 public:
  explicit Positions(const std::vector<uint64_t>& hashes) {
    std::map<uint64_t, int64_t> seen;
    for (const uint64_t hash : hashes) {
      names_.push_back(absl::StrCat(absl::Hex(hash), "-", seen[hash]++));
    }
  }

  int64_t size() const override { return std::ssize(names_); }
  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    return Datapoint{Tensor::Scalar(index, kI64)};
  }
  std::string SampleName(int64_t index) const override { return names_[index]; }

 private:
  std::vector<std::string> names_;
};

}  // namespace

absl::StatusOr<std::vector<int64_t>> HoldOutByContent(const std::vector<uint64_t>& hashes,
                                                      const DatasetOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(
      const DataFlow chosen,
      HoldOut(DataFlow(std::make_shared<Positions>(hashes)), options.holdout, options.split));
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < chosen.size(); ++i) {
    BELFRY_ASSIGN_OR_RETURN(const FlowEntry entry, chosen.Get(i));
    positions.push_back(entry.value.value()[0].values<int64_t>()[0]);
  }
  return positions;
}

}  // namespace belfry::internal
