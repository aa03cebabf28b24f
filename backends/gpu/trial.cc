#include "belfry/backends/gpu/trial.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <thread>

#include "absl/crc/crc32c.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"

namespace belfry::internal::gpu {
namespace {

constexpr int64_t kWorkPerResult = 1 << 22;
constexpr int64_t kMaxSamples = 1 << 14;

double Load(Element element, const void* data, int64_t index) {
  return device::VisitElement(element, [&]<typename T>(T) {
    return device::Decode<double>(static_cast<const T*>(data)[index]);
  });
}

bool Holds(const Estimate& estimate, double value) {
  if (std::isinf(estimate.error)) return true;
  if (std::isnan(estimate.value)) return std::isnan(value);
  return value == estimate.value || std::abs(value - estimate.value) <= estimate.error;
}

}  // namespace

absl::StatusOr<Tensor> Draw(const SeededInput& input) {
  const int64_t count = input.slot.count();
  BELFRY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate({DTypeOf(input.slot.element), {count}}));
  RandomStream random(input.seed);
  VisitDType(tensor.dtype(), [&]<typename T>(T) {
    const std::span<T> values = tensor.values<T>();
    for (T& value : values.first(std::min(count, kSeededPeriod))) {
      double drawn = random.Uniform(input.low, input.high);
      if (input.grain > 0) drawn = std::floor(drawn / input.grain) * input.grain;
      if (input.slot.element == Element::kBFloat16) drawn = FromBFloat16(ToBFloat16(drawn));
      value = device::Encode<T>(drawn);
    }
    for (int64_t first = kSeededPeriod; first < count; first += kSeededPeriod) {
      std::copy_n(values.begin(), std::min(kSeededPeriod, count - first), values.begin() + first);
    }
    for (const auto& [element, value] : input.exceptions)
      values[element] = device::Encode<T>(value);
  });
  return tensor;
}

absl::Status Drain(Gpu& gpu, DriverStream& stream) {
  const double limit = gpu.options().timeout_seconds;
  const auto start = std::chrono::steady_clock::now();
  while (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() <= limit) {
    BELFRY_ASSIGN_OR_RETURN(const bool done, stream.IsDone());
    if (done) return absl::OkStatus();
    std::this_thread::yield();
  }
  gpu.Abandon();
  return TimedOut("the device was not done", limit);
}

absl::StatusOr<Trial> Trial::Prepare(Gpu& gpu, std::span<const Expectation> expectations) {
  Trial trial(gpu, expectations);
  BELFRY_ASSIGN_OR_RETURN(trial.stream_, gpu.NewStream());
  for (const Expectation& expectation : expectations) {
    std::vector<Tensor>& inputs = trial.inputs_.emplace_back();
    for (SeededInput input : expectation.inputs) {
      if (input.seed == 0) input.seed = inputs.size() + 1;
      if (input.slot.home == Slot::Home::kFixed) {
        BELFRY_ASSIGN_OR_RETURN(inputs.emplace_back(), trial.Download(input.slot));
        continue;
      }
      BELFRY_ASSIGN_OR_RETURN(inputs.emplace_back(), Draw(input));
      BELFRY_RETURN_IF_ERROR(trial.Upload(input.slot, inputs.back()));
    }
    BELFRY_ASSIGN_OR_RETURN(trial.oracles_.emplace_back(), expectation.consult(inputs));
  }
  BELFRY_RETURN_IF_ERROR(trial.SpoilResults());
  return trial;
}

absl::StatusOr<void*> Trial::AddressOf(const Slot& slot) {
  if (slot.home == Slot::Home::kFixed) return slot.address;
  Buffer& buffer = memory_[KeyOf(slot)];
  if (!buffer) {
    absl::StatusOr<Buffer> made = gpu_->Allocate(slot.bytes);
    BELFRY_RETURN_IF_ERROR(WithContext(made.status(), "checking it on the card"));
    buffer = *std::move(made);
  }
  return buffer.get();
}

absl::StatusOr<std::vector<Operand>> Trial::OperandsFor(std::span<const Slot> slots) {
  std::vector<Operand> operands;
  for (const Slot& slot : slots) {
    BELFRY_ASSIGN_OR_RETURN(void* const address, AddressOf(slot));
    operands.push_back({address, slot.bytes, slot.is_written});
  }
  return operands;
}

absl::Status Trial::Upload(const Slot& slot, const Tensor& value) {
  std::vector<uint16_t> narrow;
  const void* from = value.bytes().data();
  if (slot.element == Element::kBFloat16) {
    narrow.resize(slot.count());
    std::ranges::transform(value.values<float>(), narrow.begin(), ToBFloat16);
    from = narrow.data();
  }
  BELFRY_ASSIGN_OR_RETURN(void* const address, AddressOf(slot));
  BELFRY_RETURN_IF_ERROR(stream_->Copy(address, from, slot.bytes));
  return Drain(*gpu_, *stream_);
}

absl::StatusOr<Tensor> Trial::Download(const Slot& slot) {
  const bool is_narrow = slot.element == Element::kBFloat16;
  BELFRY_ASSIGN_OR_RETURN(void* const address, AddressOf(slot));
  BELFRY_ASSIGN_OR_RETURN(
      Tensor value,
      Tensor::Allocate(is_narrow ? TensorType{kU8, {slot.bytes}}
                                 : TensorType{DTypeOf(slot.element), {slot.count()}}));
  BELFRY_RETURN_IF_ERROR(stream_->Copy(value.bytes().data(), address, slot.bytes));
  BELFRY_RETURN_IF_ERROR(Drain(*gpu_, *stream_));
  return value;
}

absl::Status Trial::SpoilResults() {
  for (const Expectation& expectation : expectations_) {
    for (const Slot& slot : expectation.results) {
      if (slot.home == Slot::Home::kFixed) continue;
      BELFRY_ASSIGN_OR_RETURN(void* const address, AddressOf(slot));
      BELFRY_RETURN_IF_ERROR(stream_->Fill(address, 0xFF, slot.bytes));
    }
  }
  return Drain(*gpu_, *stream_);
}

absl::Status Trial::Compare() {
  checksum_ = 0;
  BELFRY_RETURN_IF_ERROR(Drain(*gpu_, *stream_));
  for (size_t i = 0; i < expectations_.size(); ++i) {
    for (int result = 0; result < std::ssize(expectations_[i].results); ++result) {
      BELFRY_RETURN_IF_ERROR(CompareResult(i, result));
    }
  }
  return absl::OkStatus();
}

// A large result is judged by its ends, seeded elements between, and the first few that look as if
// nothing had written them.
absl::Status Trial::CompareResult(size_t index, int result) {
  const Expectation& expectation = expectations_[index];
  const Slot& slot = expectation.results[result];
  BELFRY_ASSIGN_OR_RETURN(const Tensor downloaded, Download(slot));
  const char* const got = reinterpret_cast<const char*>(downloaded.bytes().data());
  checksum_ = static_cast<uint32_t>(
      absl::ExtendCrc32c(absl::crc32c_t{checksum_}, std::string_view(got, slot.bytes)));

  const int64_t count = slot.count();
  const int64_t work =
      expectation.work.empty() ? 1 : std::max<int64_t>(expectation.work[result], 1);
  const int64_t samples =
      std::min(count, std::clamp<int64_t>(kWorkPerResult / work, 2, kMaxSamples));
  std::vector<int64_t> elements;
  RandomStream random(count);
  for (int64_t i = 0; i < samples; ++i) {
    elements.push_back(samples == count || i == 0 ? i : i == 1 ? count - 1 : random.Below(count));
  }
  const int64_t size = SizeOf(slot.element);
  const auto is_spoilt = [](char byte) { return byte == '\xFF'; };
  for (int64_t i = 0; samples < count && i < count && std::ssize(elements) < 2 * samples; ++i) {
    if (std::all_of(got + i * size, got + (i + 1) * size, is_spoilt)) elements.push_back(i);
  }
  for (const int64_t element : elements) {
    Estimate estimate = oracles_[index](result, element);
    if (slot.element == Element::kBFloat16 && std::isfinite(estimate.value)) {
      estimate.error += 0x1p-8 * (std::abs(estimate.value) + estimate.error);
    }
    const double value = Load(slot.element, got, element);
    if (Holds(estimate, value)) continue;
    return absl::DataLossError(absl::StrCat(expectation.what, " gives ", value, " for element ",
                                            element, " of ", count, ", where the host has ",
                                            estimate.value));
  }
  return absl::OkStatus();
}

absl::Status Untrusted(const absl::Status& failure, const Gpu& gpu) {
  if (!absl::IsDataLoss(failure)) return failure;
  return absl::DataLossError(absl::StrCat("the self-check failed on ", gpu.identity(),
                                          ": on seeded data, ", failure.message(),
                                          ". The card, its driver or Belfry is at fault"));
}

}  // namespace belfry::internal::gpu
