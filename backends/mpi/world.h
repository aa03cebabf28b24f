// Open MPI, opened at run time, and waiting for it against a deadline.
#ifndef BELFRY_BACKENDS_MPI_WORLD_H_
#define BELFRY_BACKENDS_MPI_WORLD_H_

#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

#include <atomic>
#include <chrono>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "belfry/backends/library.h"

namespace belfry::internal::mpi {

struct MpiApi : Library {
  MpiApi();

  BELFRY_IMPORT(MPI_Comm_dup);
  BELFRY_IMPORT(MPI_Comm_rank);
  BELFRY_IMPORT(MPI_Comm_set_errhandler);
  BELFRY_IMPORT(MPI_Comm_size);
  BELFRY_IMPORT(MPI_Error_string);
  BELFRY_IMPORT(MPI_Finalize);
  BELFRY_IMPORT(MPI_Iallgather);
  BELFRY_IMPORT(MPI_Iallgatherv);
  BELFRY_IMPORT(MPI_Iallreduce);
  BELFRY_IMPORT(MPI_Ialltoallv);
  BELFRY_IMPORT(MPI_Ibcast);
  BELFRY_IMPORT(MPI_Init_thread);
  BELFRY_IMPORT(MPI_Iprobe);
  BELFRY_IMPORT(MPI_Irecv);
  BELFRY_IMPORT(MPI_Isend);
  BELFRY_IMPORT(MPI_Recv);
  BELFRY_IMPORT(MPI_Request_free);
  BELFRY_IMPORT(MPI_Test);

  // The header's names for these are the addresses of the library's own objects.
  MPI_Comm world = static_cast<MPI_Comm>(Find("ompi_mpi_comm_world"));
  MPI_Errhandler errors_return = static_cast<MPI_Errhandler>(Find("ompi_mpi_errors_return"));
  MPI_Datatype byte = static_cast<MPI_Datatype>(Find("ompi_mpi_byte"));
  MPI_Datatype f32 = static_cast<MPI_Datatype>(Find("ompi_mpi_float"));
  MPI_Datatype f64 = static_cast<MPI_Datatype>(Find("ompi_mpi_double"));
  MPI_Op sum = static_cast<MPI_Op>(Find("ompi_mpi_op_sum"));
};

inline const MpiApi& Api() { return Loaded<MpiApi>(); }

// The job's processes. One thread at a time calls Complete() and what is built on it.
class World {
 public:
  // MPI counts in int, so longer messages go in pieces.
  static constexpr int64_t kMaxMessageBytes = 1 << 30;

  absl::Status Open();
  absl::Status Close();

  int rank() const { return rank_; }
  int size() const { return size_; }
  MPI_Comm data() const { return data_; }

  // Waits for the operation that `begin` starts. After a failure MPI is never called again, as it
  // may hold pointers that are no longer valid.
  absl::Status Complete(absl::FunctionRef<int(MPI_Request*)> begin);
  absl::Status Broadcast(std::span<std::byte> bytes, int root);
  absl::Status Transfer(std::span<std::byte> bytes, int from, int to);

  // These are for any thread.
  std::atomic<double> timeout_seconds = 600;
  std::atomic<bool> is_aborted = false;
  // While no thread waits for a result, Complete() leaves the core to the computation.
  std::atomic<int> waiting_threads = 0;

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Await(MPI_Request& request);
  void Signal(int process, int tag) const;
  void AnswerRollCalls();
  absl::Status FindUnresponsiveRanks();

  int rank_ = 0;
  int size_ = 1;
  MPI_Comm data_ = nullptr;
  MPI_Comm roll_ = nullptr;
  std::vector<bool> has_answered_;
  absl::Status failure_;
};

}  // namespace belfry::internal::mpi

#endif  // BELFRY_BACKENDS_MPI_WORLD_H_
