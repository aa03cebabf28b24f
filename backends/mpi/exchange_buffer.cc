#include "belfry/backends/mpi/exchange_buffer.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "belfry/base/bfloat16.h"
#include "belfry/base/status.h"

namespace belfry::internal::mpi {
namespace {

// Elements that one round of messages sums. It bounds the scratch memory and MPI's counts.
constexpr int64_t kRound = 1 << 21;

// sum = the terms, which lie `stride` elements apart, added from first to last.
template <typename T>
void AddUp(const T* terms, int64_t stride, int64_t count_of_terms, int64_t count, T* sum) {
  constexpr bool kIsNarrow = std::is_same_v<T, uint16_t>;
  constexpr int64_t kBlock = 1024;
  const auto wide = [](T value) {
    if constexpr (kIsNarrow) {
      return FromBFloat16(value);
    } else {
      return value;
    }
  };
  decltype(wide(0)) totals[kBlock];
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t size = std::min(kBlock, count - first);
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) totals[i] = wide(terms[first + i]);
    for (int64_t term = 1; term < count_of_terms; ++term) {
#pragma omp simd
      for (int64_t i = 0; i < size; ++i) totals[i] += wide(terms[term * stride + first + i]);
    }
#pragma omp simd
    for (int64_t i = 0; i < size; ++i)
      sum[first + i] = kIsNarrow ? ToBFloat16(totals[i]) : totals[i];
  }
}

// For elements of `width` bytes.
void AddUp(int64_t width, const void* terms, int64_t stride, int64_t count_of_terms, int64_t count,
           void* sum) {
  const auto add = [&]<typename T>(T) {
    AddUp(static_cast<const T*>(terms), stride, count_of_terms, count, static_cast<T*>(sum));
  };
  width == 2 ? add(uint16_t{}) : width == 4 ? add(float{}) : add(double{});
}

}  // namespace

absl::StatusOr<ExchangeBuffer> ExchangeBuffer::Create(ExchangeSpec spec, const World& world) {
  ExchangeBuffer buffer;
  for (int term = 0; term < std::ssize(spec.senders); ++term) {
    const int sender = spec.senders[term];
    if (sender == world.rank()) buffer.own_terms_.push_back(term);
    if (spec.is_ordered || std::ranges::count(buffer.term_processes_, sender) == 0) {
      buffer.term_processes_.push_back(sender);
    }
  }
  buffer.spec_ = std::move(spec);
  for (const TensorType& type : buffer.spec_.tensors) {
    buffer.elements_ += buffer.is_sum() ? type.shape.num_elements() : type.bytes();
  }
  const int64_t bytes = buffer.elements_ * buffer.width();
  const int64_t buffers = std::max(buffer.terms(), 1);
  BELFRY_ASSIGN_OR_RETURN(buffer.buffers_, Tensor::Allocate({kU8, {buffers, bytes}}));
  if (!buffer.is_sum()) return buffer;
  const int64_t slice = (std::min(buffer.elements_, kRound) / world.size() + 1) * buffer.width();
  BELFRY_ASSIGN_OR_RETURN(buffer.slices_,
                          Tensor::Allocate({kU8, {std::ssize(buffer.term_processes_), slice}}));
  return buffer;
}

int64_t ExchangeBuffer::width() const {
  if (!is_sum()) return 1;
  return spec_.bfloat16_wire ? sizeof(uint16_t) : SizeOf(spec_.tensors[0].dtype);
}

std::byte* ExchangeBuffer::At(int64_t own_term, int64_t element) {
  return buffers_.bytes().data() + (own_term * elements_ + element) * width();
}

void ExchangeBuffer::Pack(int term, std::span<const void* const> tensors) {
  std::byte* to = At(std::ranges::find(own_terms_, term) - own_terms_.begin(), 0);
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorType& type = spec_.tensors[index];
    if (!spec_.bfloat16_wire) {
      to = std::copy_n(static_cast<const std::byte*>(tensors[index]), type.bytes(), to);
      continue;
    }
    const auto* const wide = static_cast<const float*>(tensors[index]);
    auto* const narrow = reinterpret_cast<uint16_t*>(to);
    const int64_t count = type.shape.num_elements();
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) narrow[i] = ToBFloat16(wide[i]);
    to += count * sizeof(uint16_t);
  }
}

void ExchangeBuffer::Unpack(std::span<void* const> tensors) const {
  const std::byte* from = buffers_.bytes().data();
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorType& type = spec_.tensors[index];
    if (!spec_.bfloat16_wire) {
      std::copy_n(from, type.bytes(), static_cast<std::byte*>(tensors[index]));
      from += type.bytes();
      continue;
    }
    const auto* const narrow = reinterpret_cast<const uint16_t*>(from);
    auto* const wide = static_cast<float*>(tensors[index]);
    const int64_t count = type.shape.num_elements();
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) wide[i] = FromBFloat16(narrow[i]);
    from += count * sizeof(uint16_t);
  }
}

absl::StatusOr<int64_t> ExchangeBuffer::Exchange(World& world) {
  if (!is_sum()) return Copy(world);
  const bool is_mpis = !spec_.is_ordered && !spec_.bfloat16_wire;  // MPI cannot add bfloat16.
  if (!spec_.is_ordered && terms() > 1)
    AddUp(width(), At(0, 0), elements_, terms(), elements_, At(0, 0));
  if (is_mpis && terms() == 0) std::ranges::fill(buffers_.bytes(), std::byte{0});
  for (int64_t first = 0; first < elements_; first += kRound) {
    const int count = static_cast<int>(std::min(kRound, elements_ - first));
    BELFRY_RETURN_IF_ERROR(is_mpis ? SumInMpi(world, first, count)
                                   : SumInOrder(world, first, count));
  }
  const int64_t passes = 1 + std::ranges::count(term_processes_, world.rank());
  return passes * elements_ * width() * (world.size() - 1) / world.size();
}

absl::StatusOr<int64_t> ExchangeBuffer::Copy(World& world) {
  const int sender = spec_.senders[0];
  const bool is_to_all = spec_.receiver == kEveryProcess;
  BELFRY_RETURN_IF_ERROR(is_to_all ? world.Broadcast(buffers_.bytes(), sender)
                                   : world.Transfer(buffers_.bytes(), sender, spec_.receiver));
  return sender != world.rank() ? 0 : elements_ * (is_to_all ? world.size() - 1 : 1);
}

absl::Status ExchangeBuffer::SumInMpi(World& world, int64_t first, int count) {
  return world.Complete([&](MPI_Request* request) {
    return Api().MPI_Iallreduce(MPI_IN_PLACE, At(0, first), count,
                                width() == 4 ? Api().f32 : Api().f64, Api().sum, world.data(),
                                request);
  });
}

// Each process collects one slice of every term, adds them up, and gives all others the result.
// With one term a process that is as few bytes as any all-reduce sends.
absl::Status ExchangeBuffer::SumInOrder(World& world, int64_t first, int count) {
  const int size = world.size();
  std::vector<int> starts(size);  // Of the slices, in bytes.
  std::vector<int> lengths(size);
  const auto start_of = [&](int64_t process) { return count * process / size * width(); };
  for (int process = 0; process < size; ++process) {
    starts[process] = static_cast<int>(start_of(process));
    lengths[process] = static_cast<int>(start_of(process + 1) - start_of(process));
  }
  const int own_length = lengths[world.rank()];

  std::vector<std::vector<int>> terms_of(size);
  size_t rounds = 0;
  for (int term = 0; term < std::ssize(term_processes_); ++term) {
    terms_of[term_processes_[term]].push_back(term);
    rounds = std::max(rounds, terms_of[term_processes_[term]].size());
  }
  const std::vector<int> nothing(size);
  for (size_t round = 0; round < rounds; ++round) {
    std::vector<int> places(size);
    std::vector<int> arriving(size);
    for (int process = 0; process < size; ++process) {
      if (round >= terms_of[process].size()) continue;
      places[process] = terms_of[process][round] * own_length;
      arriving[process] = own_length;
    }
    const bool sends = round < terms_of[world.rank()].size();
    BELFRY_RETURN_IF_ERROR(world.Complete([&](MPI_Request* request) {
      return Api().MPI_Ialltoallv(At(sends ? round : 0, first), (sends ? lengths : nothing).data(),
                                  starts.data(), Api().byte, slices_.bytes().data(),
                                  arriving.data(), places.data(), Api().byte, world.data(),
                                  request);
    }));
  }

  AddUp(width(), slices_.bytes().data(), own_length / width(), std::ssize(term_processes_),
        own_length / width(), At(0, first) + starts[world.rank()]);
  return world.Complete([&](MPI_Request* request) {
    return Api().MPI_Iallgatherv(MPI_IN_PLACE, 0, Api().byte, At(0, first), lengths.data(),
                                 starts.data(), Api().byte, world.data(), request);
  });
}

}  // namespace belfry::internal::mpi
