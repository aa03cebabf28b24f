// Flows that are made of several others.
#include <algorithm>
#include <utility>

#include "belfry/data/dataflow.h"
#include "belfry/data/stage.h"

namespace belfry {
namespace internal {
namespace {

class JoinedStage : public FlowStage {
 protected:
  JoinedStage(std::vector<FlowStagePtr> inputs, std::string_view kind)
      : FlowStage({.salt = DeriveKey(inputs[0]->traits().salt, kind)}), inputs_(std::move(inputs)) {
    for (const FlowStagePtr& input : inputs_) {
      traits_.threads = std::max(traits_.threads, input->traits().threads);
      traits_.is_random |= input->traits().is_random;
    }
  }

  // With a seed of its own, or two flows that were built alike would be shuffled alike.
  absl::StatusOr<FlowEntry> GetFrom(size_t input, FlowRequest request) const {
    request.seed = DeriveKey(DeriveKey(request.seed, traits_.salt), input);
    return inputs_[input]->Get(request);
  }

  std::vector<FlowStagePtr> inputs_;
};

class ZipStage final : public JoinedStage {
 public:
  static absl::Status Check(const std::vector<FlowStagePtr>& inputs) {
    const auto is_empty = [](const FlowStagePtr& input) { return input->traits().size == 0; };
    if (std::ranges::none_of(inputs, is_empty)) return absl::OkStatus();
    return Invalid("cannot zip data that has no entries");
  }

  explicit ZipStage(std::vector<FlowStagePtr> inputs) : JoinedStage(std::move(inputs), "zip") {
    for (const FlowStagePtr& input : inputs_) {
      traits_.size = std::max(traits_.size, input->traits().size);
      traits_.epoch_size = std::max(traits_.epoch_size, input->traits().epoch_size);
    }
  }

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    FlowEntry joined{.value = Datapoint()};
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const int64_t size = inputs_[i]->traits().size;
      const uint64_t passes = (traits_.size - 1) / size + 1;
      BELFRY_ASSIGN_OR_RETURN(
          const FlowEntry part,
          GetFrom(i, {request.seed, request.epoch * passes + request.index / size,
                      request.index % size}));
      joined.skipped.insert(joined.skipped.end(), part.skipped.begin(), part.skipped.end());
      if (!part.value) return FlowEntry{.skipped = std::move(joined.skipped)};
      joined.value->insert(joined.value->end(), part.value->begin(), part.value->end());
    }
    return joined;
  }
};

class ConcatStage final : public JoinedStage {
 public:
  static absl::Status Check(const std::vector<FlowStagePtr>& inputs) {
    int64_t room = DataFlow::kEndless;
    for (const FlowStagePtr& input : inputs) {
      room -= input->traits().size;
      if (room <= 0) return Invalid("Concat takes no endless data; put it before Repeat");
    }
    return absl::OkStatus();
  }

  explicit ConcatStage(std::vector<FlowStagePtr> inputs)
      : JoinedStage(std::move(inputs), "concat") {
    for (const FlowStagePtr& input : inputs_) ends_.push_back(traits_.size += input->traits().size);
    traits_.epoch_size = traits_.size;
  }

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override {
    const auto [input, index] = Locate(request.index);
    return GetFrom(input, request.At(index));
  }
  SampleOrigin OriginOf(int64_t position) const override {
    const auto [input, index] = Locate(position);
    return inputs_[input]->OriginOf(index);
  }

 private:
  std::pair<size_t, int64_t> Locate(int64_t position) const {
    const size_t input = std::ranges::upper_bound(ends_, position) - ends_.begin();
    return {input, position - (input == 0 ? 0 : ends_[input - 1])};
  }

  std::vector<int64_t> ends_;
};

}  // namespace
}  // namespace internal

template <typename Stage>
DataFlow DataFlow::Join(const std::vector<DataFlow>& flows) {
  DataFlow joined(nullptr);
  joined.status_ = flows.empty() ? Invalid("there are no flows to join") : absl::OkStatus();
  std::vector<internal::FlowStagePtr> stages;
  for (const DataFlow& flow : flows) {
    joined.status_.Update(flow.status_);
    stages.push_back(flow.stage_);
  }
  joined.status_.Update(Stage::Check(stages));
  if (joined.status_.ok()) joined.stage_ = std::make_shared<Stage>(std::move(stages));
  return joined;
}

DataFlow DataFlow::Zip(const std::vector<DataFlow>& flows) {
  return Join<internal::ZipStage>(flows);
}

DataFlow DataFlow::Concat(const std::vector<DataFlow>& flows) {
  return Join<internal::ConcatStage>(flows);
}

}  // namespace belfry
