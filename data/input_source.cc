#include "belfry/data/input_source.h"

#include <chrono>
#include <unordered_set>

#include "belfry/data/prefetcher.h"
#include "belfry/data/stage.h"
#include "belfry/runtime/device/threads.h"

namespace belfry {
namespace {

constexpr int kMaxWorkers = 1024;

}  // namespace

struct InputSource::State {
  absl::StatusOr<std::optional<Datapoint>> Next() {
    const int64_t start = position;
    for (int64_t at = start; at < flow.size(); ++at) {
      BELFRY_ASSIGN_OR_RETURN(FlowEntry entry,
                              prefetcher && at >= 0 ? prefetcher->Take(at) : flow.Get(at, seed));
      for (SkippedSample& sample : entry.skipped) {
        if (skipped_names.insert(sample.name).second) skipped.push_back(std::move(sample));
      }
      if (entry.value) {
        position = at + 1;
        return std::move(entry.value);
      }
      // Any stretch as long as two epochs holds a whole one.
      const int64_t passed = at + 1 - start;
      const bool endless = flow.size() == DataFlow::kEndless;
      if (endless ? passed / 2 >= flow.epoch_size() : passed == flow.size()) {
        return internal::NothingUsableError(skipped);
      }
    }
    position = flow.size();
    return std::nullopt;
  }

  DataFlow flow;
  uint64_t seed;
  std::unique_ptr<internal::Prefetcher> prefetcher;
  int64_t position = 0;
  std::chrono::duration<double> waited{};
  std::vector<SkippedSample> skipped;
  std::unordered_set<std::string> skipped_names;
};

InputSource::InputSource(std::unique_ptr<State> state) : state_(std::move(state)) {}
InputSource::InputSource(InputSource&&) noexcept = default;
InputSource& InputSource::operator=(InputSource&&) noexcept = default;
InputSource::~InputSource() = default;

absl::StatusOr<std::optional<Datapoint>> InputSource::Next() {
  const auto start = std::chrono::steady_clock::now();
  absl::StatusOr<std::optional<Datapoint>> next = state_->Next();
  state_->waited += std::chrono::steady_clock::now() - start;
  return next;
}

const Datapoint* InputSource::Peek() {
  return state_->prefetcher ? state_->prefetcher->Peek(state_->position) : nullptr;
}

int64_t InputSource::position() const { return state_->position; }
void InputSource::Seek(int64_t position) { state_->position = position; }
double InputSource::wait_seconds() const { return state_->waited.count(); }
const std::vector<SkippedSample>& InputSource::skipped() const { return state_->skipped; }
const DataFlow& InputSource::flow() const { return state_->flow; }

absl::StatusOr<InputSource> FeedInput(DataFlow flow, uint64_t seed) {
  BELFRY_RETURN_IF_ERROR(flow.status());
  return InputSource(std::make_unique<InputSource::State>(std::move(flow), seed));
}

absl::StatusOr<InputSource> QueueInput(DataFlow flow, uint64_t seed, QueueOptions options) {
  if (options.workers < 0 || options.workers > kMaxWorkers || options.capacity < 1) {
    return Invalid("a queue needs 0 to ", kMaxWorkers, " workers and room for an entry, not ",
                   options.workers, " workers and a capacity of ", options.capacity);
  }
  BELFRY_ASSIGN_OR_RETURN(InputSource input, FeedInput(flow, seed));
  input.state_->prefetcher = std::make_unique<internal::Prefetcher>(
      std::move(flow), seed, std::max(options.workers, 1),
      options.workers > 0 ? options.workers : internal::CountUsableCores(), options.capacity);
  return input;
}

InputSource StagingInput(InputSource input) {
  InputSource::State& state = *input.state_;
  if (state.prefetcher == nullptr) {
    state.prefetcher =
        std::make_unique<internal::Prefetcher>(state.flow, state.seed,
                                               /*workers=*/1, /*max_workers=*/1, /*capacity=*/1);
  }
  return input;
}

}  // namespace belfry
