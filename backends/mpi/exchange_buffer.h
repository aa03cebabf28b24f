// One exchange's memory in this process, and the messages that carry it.
#ifndef BELFRY_BACKENDS_MPI_EXCHANGE_BUFFER_H_
#define BELFRY_BACKENDS_MPI_EXCHANGE_BUFFER_H_

#include <vector>

#include "belfry/backends/mpi/world.h"
#include "belfry/base/tensor.h"
#include "belfry/runtime/cluster/network.h"

namespace belfry::internal::mpi {

class ExchangeBuffer {
 public:
  static absl::StatusOr<ExchangeBuffer> Create(ExchangeSpec spec, const World& world);

  // The number of terms that this process holds.
  int terms() const { return static_cast<int>(own_terms_.size()); }

  // Different terms may be packed at once.
  void Pack(int term, std::span<const void* const> tensors);
  // Gives the bytes that this process has sent.
  absl::StatusOr<int64_t> Exchange(World& world);
  void Unpack(std::span<void* const> tensors) const;

 private:
  bool is_sum() const { return spec_.senders.size() > 1; }
  // The bytes of an element on the wire.
  int64_t width() const;
  std::byte* At(int64_t own_term, int64_t element);
  absl::StatusOr<int64_t> Copy(World& world);
  absl::Status SumInMpi(World& world, int64_t first, int count);
  absl::Status SumInOrder(World& world, int64_t first, int count);

  ExchangeSpec spec_;
  std::vector<int> own_terms_;
  // The process of each term that travels. An unordered sum has one from each that holds any.
  std::vector<int> term_processes_;
  int64_t elements_ = 0;  // Of a sum; the bytes of a copy.
  // A row for each own term, and at least one. The first takes the result.
  Tensor buffers_;
  Tensor slices_;  // This process's part of every term.
};

}  // namespace belfry::internal::mpi

#endif  // BELFRY_BACKENDS_MPI_EXCHANGE_BUFFER_H_
