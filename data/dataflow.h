// DataFlow: a recipe for a stream of samples or batches.
#ifndef BELFRY_DATA_DATAFLOW_H_
#define BELFRY_DATA_DATAFLOW_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/random.h"
#include "belfry/base/tensor.h"

namespace belfry {

namespace internal {
class FlowStage;
struct SampleOrigin;
}  // namespace internal

// Implement this to bring your own data.
class DataSource {
 public:
  virtual ~DataSource() = default;

  virtual int64_t size() const = 0;
  // Is called from several threads at once, and must give the same for the same index. An error or
  // an exception stops the run, except for one made by SkipSample().
  virtual absl::StatusOr<Datapoint> Get(int64_t index) const = 0;
  // What tells a sample from the others, and stays the same when more are added. HoldOut() goes by
  // it.
  virtual std::string SampleName(int64_t /*index*/) const { return ""; }
  // Of its content, by which a held-out sample is found again under another name. May be slow.
  virtual std::string SampleChecksum(int64_t /*index*/) const { return ""; }
};

// What a source or a mapped function returns to have a sample left out and reported.
absl::Status SkipSample(std::string_view name, std::string_view reason);

struct SkippedSample {
  std::string name;
  std::string reason;
};

// What a flow holds at one position.
struct FlowEntry {
  std::optional<Datapoint> value;  // Empty if all of it was skipped.
  std::vector<SkippedSample> skipped;
};

// Replaces the pictures of one sample, all by the same draw. It must not write into their storage.
// See augment.h.
struct Augmentor {
  std::function<absl::Status(std::span<Tensor> images, RandomStream& random)> apply;
  bool is_random = true;
};

enum class Remainder {
  // For training: every batch is full. Another sample stands in for one that is skipped.
  kDrop,
  // For evaluation: every usable sample comes once, so any batch may be short.
  kKeep,
};

// An immutable value, cheap to copy. Each entry is a pure function of a seed and its position, so
// that seeking is free and threads change nothing. Entries may share storage with their source:
// Clone() a tensor before writing to it.
//
//   samples.Shuffle().Augment({augment::RandomFlip()}).Batch(128).Repeat()
//
// A transform that cannot be applied gives a flow whose status() and every Get() say why.
class DataFlow {
 public:
  static constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

  // Both are called from several threads at once.
  using MapFunction = std::function<absl::StatusOr<Datapoint>(const Datapoint&)>;
  using RandomMapFunction =
      std::function<absl::StatusOr<Datapoint>(const Datapoint&, RandomStream&)>;

  explicit DataFlow(std::shared_ptr<const DataSource> source);

  // Sample i is row i of each array.
  static DataFlow FromArrays(Datapoint arrays);

  // Each entry has the tensors of an entry of each flow, and is skipped if one of those is. It is
  // as long as the longest; a shorter one goes on with its next epoch. The flows draw
  // independently.
  static DataFlow Zip(const std::vector<DataFlow>& flows);
  // The entries of each flow in turn. None may be endless.
  static DataFlow Concat(const std::vector<DataFlow>& flows);

  const absl::Status& status() const { return status_; }
  // The number of positions, or kEndless.
  int64_t size() const;
  // The positions in one pass over the source, whatever Repeat() has added.
  int64_t epoch_size() const;
  absl::StatusOr<FlowEntry> Get(int64_t position, uint64_t seed = 0) const;
  // The source's, for that entry. Only Map, Augment, Select, Take, Padded, Cache and Concat pass
  // them on.
  std::string SampleName(int64_t position) const;
  std::string SampleChecksum(int64_t position) const;

  DataFlow Map(MapFunction function) const;
  // The draws differ by seed, sample, epoch and shard.
  DataFlow Map(RandomMapFunction function) const;
  // The same stream as Map gives, but a later Batch() spreads its samples over `threads` threads.
  DataFlow ParallelMap(MapFunction function, int threads) const;
  DataFlow ParallelMap(RandomMapFunction function, int threads) const;
  // Applies the augmentors in turn to the listed components of each entry.
  DataFlow Augment(std::vector<Augmentor> augmentors, std::vector<int> components = {0}) const;

  // A new order of all entries in each epoch. Goes before an endless Repeat().
  DataFlow Shuffle() const;
  // The entries at these positions.
  DataFlow Select(std::vector<int64_t> positions) const;
  // The first `count` entries, or all if there are fewer.
  DataFlow Take(int64_t count) const;
  // Positions `index`, `index` + `count`, and so on. Shards read with one seed share no entry.
  DataFlow Shard(int64_t index, int64_t count) const;
  DataFlow Repeat(int64_t epochs = kEndless) const;
  // Lets a later Batch() take sequences of different lengths. It pads component i along its first
  // axis with values[i], if there is one: to a power of two from 8 on, so that batches have few
  // shapes, but not beyond `limit` unless a sequence is that long.
  DataFlow Padded(std::vector<std::optional<double>> values, int64_t limit = kEndless) const;
  // Stacks entries, whose types must agree, along a new first axis.
  DataFlow Batch(int64_t size, Remainder remainder = Remainder::kDrop) const;
  // The `count` rows from `first` on of each batch that Batch(size) gives. Only they are computed.
  DataFlow BatchRows(int64_t size, int64_t first, int64_t count) const;
  // Keeps entries in memory once they are computed, as many as fit. Goes before all that is random.
  DataFlow Cache(int64_t max_bytes = int64_t{1} << 30) const;

 private:
  template <typename Stage, typename... Arguments>
  DataFlow Then(const absl::Status& check, Arguments&&... arguments) const;
  template <typename Stage>
  static DataFlow Join(const std::vector<DataFlow>& flows);
  internal::SampleOrigin OriginOf(int64_t position) const;

  std::shared_ptr<const internal::FlowStage> stage_;
  absl::Status status_;
};

}  // namespace belfry

#endif  // BELFRY_DATA_DATAFLOW_H_
