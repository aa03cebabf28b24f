// Hands a DataFlow's entries to a trainer, in order.
#ifndef BELFRY_DATA_INPUT_SOURCE_H_
#define BELFRY_DATA_INPUT_SOURCE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/data/dataflow.h"

namespace belfry {

struct QueueOptions {
  // Each computes whole entries. With 0 a pool grows, up to the cores, while Next() has to wait.
  int workers = 1;
  int capacity = 4;  // The most entries that are ready or being computed; at least one a worker.
};

// The stream depends on the flow and the seed alone, however it is computed. Workers start with the
// first Next(), on the cores of the thread that calls it. For one thread at a time.
class InputSource {
 public:
  InputSource(InputSource&&) noexcept;
  InputSource& operator=(InputSource&&) noexcept;
  ~InputSource();  // Waits for the entries that are being computed.

  // The next entry that is not skipped, or nothing at the end. A producer's error arrives here, at
  // its place in the stream, and is not passed over. So does a stream with no usable entry.
  absl::StatusOr<std::optional<Datapoint>> Next();
  // What Next() will give, if it is ready, and otherwise null. It lasts until then.
  const Datapoint* Peek();

  // Of the entry that Next() takes up. With the seed, it is all that a checkpoint needs.
  int64_t position() const;
  // Computes nothing. A position past the end is at the end; a negative one fails in Next().
  void Seek(int64_t position);

  // The time spent in Next() so far.
  double wait_seconds() const;
  // What Next() has passed over so far, each name once, in the order in which they were met.
  const std::vector<SkippedSample>& skipped() const;
  const DataFlow& flow() const;

 private:
  struct State;

  friend absl::StatusOr<InputSource> FeedInput(DataFlow flow, uint64_t seed);
  friend absl::StatusOr<InputSource> QueueInput(DataFlow flow, uint64_t seed, QueueOptions options);
  friend InputSource StagingInput(InputSource input);

  explicit InputSource(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Computes each entry inside Next().
absl::StatusOr<InputSource> FeedInput(DataFlow flow, uint64_t seed);

// Computes entries ahead, on threads of its own.
absl::StatusOr<InputSource> QueueInput(DataFlow flow, uint64_t seed, QueueOptions options = {});

// Keeps the next entry ready. An input that already does so stays as it is.
InputSource StagingInput(InputSource input);

}  // namespace belfry

#endif  // BELFRY_DATA_INPUT_SOURCE_H_
