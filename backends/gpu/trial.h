// Runs launches on a card with seeded data, and compares what they give with the host.
#ifndef BELFRY_BACKENDS_GPU_TRIAL_H_
#define BELFRY_BACKENDS_GPU_TRIAL_H_

#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "belfry/backends/gpu/driver.h"
#include "belfry/backends/gpu/slot.h"
#include "belfry/base/tensor.h"

namespace belfry::internal::gpu {

// Large inputs repeat, which is much faster than drawing them. It is a prime, so that a wrong
// stride still shows.
inline constexpr int64_t kSeededPeriod = 65521;

// Uniform in [low, high), and rounded down to multiples of `grain` unless that is 0. A fixed slot
// keeps the values that it has.
struct SeededInput {
  Slot slot;
  double low = -1;
  double high = 1;
  double grain = 0;
  uint64_t seed = 0;                                   // By default, its place among the inputs.
  std::vector<std::pair<int64_t, double>> exceptions;  // By element.
};

// A NaN expects a NaN. With an infinite error, anything will do.
struct Estimate {
  double value;
  double error = 0;
};
using Oracle = std::function<Estimate(int result, int64_t element)>;

struct Expectation {
  std::string what;  // As in "the kernel of Transpose".
  std::vector<SeededInput> inputs;
  std::vector<Slot> results;
  // Is given the inputs in their dtypes, which outlive the oracle.
  std::function<absl::StatusOr<Oracle>(std::span<const Tensor> inputs)> consult;
  // The oracle's operations for an element of each result, or none. The dearer, the fewer are
  // asked.
  std::vector<int64_t> work;
};

// The values of a seeded input, as its slot can hold them.
absl::StatusOr<Tensor> Draw(const SeededInput& input);

// Of a stream that nothing else uses, until the options' deadline.
absl::Status Drain(Gpu& gpu, DriverStream& stream);

class Trial {
 public:
  // The expectations must outlive it.
  static absl::StatusOr<Trial> Prepare(Gpu& gpu, std::span<const Expectation> expectations);

  DriverStream& stream() const { return *stream_; }
  // Memory of the trial's own stands in for all but fixed slots.
  absl::StatusOr<std::vector<Operand>> OperandsFor(std::span<const Slot> slots);
  // Frees what stood in for the slot.
  void Release(const Slot& slot) { memory_.erase(KeyOf(slot)); }

  // So that an element which is not written shows.
  absl::Status SpoilResults();
  // Waits for the launches. DataLoss names the first element that is wrong.
  absl::Status Compare();
  // Of the results that Compare() saw.
  uint32_t checksum() const { return checksum_; }

 private:
  using Key = std::tuple<Slot::Home, int64_t, int64_t>;

  Trial(Gpu& gpu, std::span<const Expectation> expectations)
      : gpu_(&gpu), expectations_(expectations) {}

  static Key KeyOf(const Slot& slot) { return {slot.home, slot.place, slot.bytes}; }
  absl::StatusOr<void*> AddressOf(const Slot& slot);
  absl::Status Upload(const Slot& slot, const Tensor& value);
  absl::StatusOr<Tensor> Download(const Slot& slot);  // Of bfloat16, its bytes.
  absl::Status CompareResult(size_t expectation, int result);

  Gpu* gpu_;
  std::span<const Expectation> expectations_;
  std::unique_ptr<DriverStream> stream_;
  std::map<Key, Buffer> memory_;
  std::vector<std::vector<Tensor>> inputs_;  // By expectation, as the next.
  std::vector<Oracle> oracles_;
  uint32_t checksum_ = 0;
};

// The error for a trial whose failure stops the run.
absl::Status Untrusted(const absl::Status& failure, const Gpu& gpu);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_TRIAL_H_
