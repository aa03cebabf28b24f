#include "belfry/backends/mpi/mpi_network.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/strings/numbers.h"
#include "belfry/backends/mpi/exchange_buffer.h"
#include "belfry/backends/mpi/world.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/runtime/device/function_kernel.h"
#include "belfry/runtime/device/threads.h"

namespace belfry::internal::mpi {
namespace {

std::string_view Variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool IsAboveOne(const char* name) {
  int count = 0;
  return absl::SimpleAtoi(Variable(name), &count) && count > 1;
}

class [[nodiscard]] Waiting {
 public:
  explicit Waiting(World& world) : world_(world) { ++world_.waiting_threads; }
  ~Waiting() { --world_.waiting_threads; }

 private:
  World& world_;
};

// A thread that sends buffers in the order in which they are posted, while the devices compute.
class ExchangeThread {
 public:
  struct Job {
    ExchangeBuffer buffer;
    std::atomic<int64_t> handed_over = 0;  // In all runs.
    std::optional<absl::Status> outcome;
  };

  explicit ExchangeThread(World& world) : world_(world), thread_(&ExchangeThread::Work, this) {}
  ~ExchangeThread() {
    world_.is_aborted = true;
    Post(nullptr);
    thread_.join();
  }

  void Post(std::shared_ptr<Job> job) {
    {
      const std::lock_guard lock(mutex_);
      queue_.push_back(std::move(job));
    }
    changed_.notify_all();
  }

  absl::Status Await(Job& job) {
    const Waiting waiting(world_);
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return job.outcome || world_.is_aborted; });
    return std::exchange(job.outcome, std::nullopt)
        .value_or(absl::CancelledError("another device failed"));
  }

  void Abort() {
    const std::lock_guard lock(mutex_);
    world_.is_aborted = true;
    changed_.notify_all();
  }

  std::mutex turn;  // At MPI.
  std::atomic<int64_t> bytes_sent = 0;

 private:
  void Work() {
    const CoreBindingGuard bound({});  // Sums treat denormal numbers as kernels do.
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return !queue_.empty(); });
      const std::shared_ptr<Job> job = std::move(queue_.front());
      queue_.pop_front();
      if (job == nullptr) return;
      lock.unlock();
      const absl::StatusOr<int64_t> sent = [&] {
        const std::lock_guard at_mpi(turn);
        return job->buffer.Exchange(world_);
      }();
      bytes_sent += sent.value_or(0);
      lock.lock();
      job->outcome = sent.status();
      changed_.notify_all();
    }
  }

  World& world_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Job>> queue_;
  std::thread thread_;
};

class MpiExchange final : public Exchange {
 public:
  MpiExchange(ExchangeThread& exchanges, ExchangeBuffer buffer)
      : exchanges_(exchanges), job_(std::make_shared<ExchangeThread::Job>(std::move(buffer))) {}

  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const CollectiveSpec& /*spec*/,
                                                       int term) override {
    return KernelOf([this, term](const KernelArgs& args) {
      if (term != kNoTerm) job_->buffer.Pack(term, args.inputs);
      if (++job_->handed_over % std::max(job_->buffer.terms(), 1) == 0) exchanges_.Post(job_);
      return absl::OkStatus();
    });
  }

  std::unique_ptr<Kernel> CreateReceiver() override {
    return KernelOf([this](const KernelArgs& args) {
      BELFRY_RETURN_IF_ERROR(exchanges_.Await(*job_));
      job_->buffer.Unpack(args.outputs.first(args.outputs.size() - 1));
      return absl::OkStatus();
    });
  }

  void Abort() override { exchanges_.Abort(); }

 private:
  ExchangeThread& exchanges_;
  std::shared_ptr<ExchangeThread::Job> job_;
};

class MpiNetwork final : public Network {
 public:
  absl::Status Open(std::string (*visible_cards)()) {
    BELFRY_RETURN_IF_ERROR(world_.Open());
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    Place own{.host = DeriveKey(0, host.data())};
    own.cards = DeriveKey(own.host, visible_cards());
    sched_getaffinity(0, sizeof(own.cores), &own.cores);
    places_.resize(size());
    BELFRY_RETURN_IF_ERROR(
        AllGather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(places_))));
    TakeShareOfCores();
    exchanges_.emplace(world_);
    return absl::OkStatus();
  }

  int rank() const override { return world_.rank(); }
  int size() const override { return world_.size(); }
  bool SharesGpusWith(int process) const override {
    return places_[process].cards == places_[rank()].cards;
  }
  int64_t bytes_sent() const override { return exchanges_->bytes_sent; }
  void SetTimeout(double seconds) override { world_.timeout_seconds = seconds; }

  absl::Status AllGather(std::span<const std::byte> own, std::span<std::byte> all) override {
    const int count = static_cast<int>(own.size());
    return Now([&] {
      return world_.Complete([&](MPI_Request* request) {
        return Api().MPI_Iallgather(own.data(), count, Api().byte, all.data(), count, Api().byte,
                                    world_.data(), request);
      });
    });
  }

  absl::Status Broadcast(std::span<std::byte> bytes, int root) override {
    return Now([&] { return world_.Broadcast(bytes, root); });
  }

  absl::StatusOr<std::unique_ptr<Exchange>> CreateExchange(ExchangeSpec spec) override {
    BELFRY_ASSIGN_OR_RETURN(ExchangeBuffer buffer, ExchangeBuffer::Create(std::move(spec), world_));
    return std::make_unique<MpiExchange>(*exchanges_, std::move(buffer));
  }

  absl::Status Close() override {
    return Now([this] { return world_.Close(); });
  }

 private:
  struct Place {
    uint64_t host;
    uint64_t cards;
    cpu_set_t cores;
  };

  absl::Status Now(absl::FunctionRef<absl::Status()> work) {
    const Waiting waiting(world_);
    if (!exchanges_) return work();
    const std::lock_guard at_mpi(exchanges_->turn);
    return work();
  }

  void TakeShareOfCores() const {
    const auto is_rival = [own = places_[rank()]](const Place& other) {
      return other.host == own.host && CPU_EQUAL(&other.cores, &own.cores);
    };
    const int64_t rivals = std::ranges::count_if(places_, is_rival);
    const int64_t position = std::count_if(places_.begin(), places_.begin() + rank(), is_rival);
    const std::vector<int> cores = AvailableCores();
    if (cores[0] < 0) return;
    const int64_t each = std::max<int64_t>(std::ssize(cores) / rivals, 1);
    cpu_set_t share{};
    for (int64_t i = 0; i < each; ++i) CPU_SET(cores[(position * each + i) % cores.size()], &share);
    sched_setaffinity(0, sizeof(share), &share);
  }

  World world_;
  std::vector<Place> places_;  // By process.
  std::optional<ExchangeThread> exchanges_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Network>> JoinLaunchedJob(std::string (*visible_cards)()) {
  const bool has_pmix = !Variable("PMIX_RANK").empty();
  if (!IsAboveOne("OMPI_COMM_WORLD_SIZE") && !(has_pmix && IsAboveOne("SLURM_STEP_NUM_TASKS"))) {
    if (!IsAboveOne("PMI_SIZE")) return nullptr;
    return Invalid(
        "another MPI's launcher started this job; use Open MPI's mpirun, or srun --mpi=pmix");
  }
  auto network = std::make_unique<MpiNetwork>();
  BELFRY_RETURN_IF_ERROR(network->Open(visible_cards));
  return network;
}

}  // namespace belfry::internal::mpi
