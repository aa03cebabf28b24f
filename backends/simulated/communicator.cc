#include "belfry/backends/simulated/communicator.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "belfry/base/bfloat16.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"

namespace belfry::internal::simulated {
namespace {

namespace fs = std::filesystem;
using gpu::Operand;
using gpu::ProgramOr;

int64_t BytesOf(const CollectiveSpec& spec, const TensorType& type) {
  return spec.bfloat16_wire ? type.bytes() / 2 : type.bytes();
}

template <typename T>
void AddTo(T* sum, const char* terms, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    T term;
    std::memcpy(&term, terms + i * sizeof(T), sizeof(T));
    if constexpr (std::is_same_v<T, uint16_t>) {
      sum[i] = ToBFloat16(FromBFloat16(sum[i]) + FromBFloat16(term));
    } else {
      sum[i] += term;
    }
  }
}

// The nth collective of each rank meets the nth of the others. But for the flag, its state is
// touched only under the machine's lock.
class Rendezvous {
 public:
  // `mailbox` is a path without its ending, for the ranks of other processes.
  Rendezvous(std::span<const int> gpus, std::string mailbox)
      : gpus_(gpus.begin(), gpus.end()),
        mailbox_(std::move(mailbox)),
        arrived_(gpus.size()),
        left_(gpus.size()) {}

  void Abort() { is_aborted_ = true; }

  // What a rank brings begins with whether it was captured.
  absl::Status Arrive(const CollectiveSpec& spec, int rank, bool is_captured, void* const* inputs) {
    const int64_t round = arrived_[rank]++;
    std::string& brought = rounds_[round].inputs[rank];
    brought = is_captured ? "c" : "p";
    for (size_t i = 0; i < spec.tensors.size(); ++i) {
      const int64_t bytes = BytesOf(spec, spec.tensors[i]);
      brought.append(bytes, '\xFF');
      if (spec.routes[i].Sends(rank)) {
        std::copy_n(static_cast<const char*>(inputs[i]), bytes, brought.end() - bytes);
      }
    }
    for (int other = 0; other < std::ssize(gpus_); ++other) {
      if (gpus_[other] != gpu::kRemoteGpu) continue;
      const std::string letter = Letter(round, rank, other);
      std::ofstream(letter + ".tmp", std::ios::binary) << brought;
      if (std::rename((letter + ".tmp").c_str(), letter.c_str()) != 0) {
        return absl::InternalError("cannot write " + letter);
      }
    }
    return absl::OkStatus();
  }

  bool MayLeave(int rank) {
    Round& round = rounds_[left_[rank]];
    size_t& collected = round.letters[rank];
    for (; collected < gpus_.size(); ++collected) {
      if (gpus_[collected] != gpu::kRemoteGpu) continue;
      const std::string letter = Letter(left_[rank], collected, rank);
      absl::StatusOr<std::string> content = ReadFile(letter, INT64_MAX);
      if (!content.ok()) return is_aborted_;
      round.inputs[collected] = *std::move(content);
      std::remove(letter.c_str());
    }
    return is_aborted_ || round.inputs.size() == gpus_.size();
  }

  absl::Status Leave(const CollectiveSpec& spec, int rank, void* const* outputs) {
    if (is_aborted_) return absl::OkStatus();  // As NCCL's kernels, with rubbish for results.
    const auto round = rounds_.find(left_[rank]++);
    const auto& inputs = round->second.inputs;
    for (const auto& [other, bytes] : inputs) {
      if (bytes.size() != inputs.at(rank).size()) {
        return absl::InternalError("the ranks differ in the order of their collectives");
      }
      if (bytes[0] != inputs.at(rank)[0]) {
        return absl::InternalError("some ranks replay a collective that others launch plainly");
      }
    }
    int64_t offset = 1;
    for (size_t i = 0; i < spec.tensors.size(); offset += BytesOf(spec, spec.tensors[i++])) {
      const TensorType& type = spec.tensors[i];
      const Route& route = spec.routes[i];
      if (!route.Receives(rank)) continue;
      std::copy_n(inputs.at(route.is_sum() ? 0 : route.root).data() + offset, BytesOf(spec, type),
                  static_cast<char*>(outputs[i]));
      for (int other = 1; route.is_sum() && other < std::ssize(inputs); ++other) {
        const auto add = [&]<typename T>(T) {
          AddTo(static_cast<T*>(outputs[i]), inputs.at(other).data() + offset,
                type.shape.num_elements());
        };
        spec.bfloat16_wire ? add(uint16_t{}) : VisitDType(type.dtype, add);
      }
    }
    const auto remote = std::ranges::count(gpus_, gpu::kRemoteGpu);
    if (++round->second.left + remote == std::ssize(gpus_)) rounds_.erase(round);
    return absl::OkStatus();
  }

 private:
  struct Round {
    std::map<int, std::string> inputs;  // By rank.
    std::map<int, size_t> letters;      // By rank: up to which sender it has collected them.
    int64_t left = 0;
  };

  std::string Letter(int64_t round, int from, int to) const {
    return absl::StrCat(mailbox_, "-", round, "-", from, "-", to);
  }

  std::vector<int> gpus_;
  std::string mailbox_;
  std::atomic<bool> is_aborted_ = false;
  std::vector<int64_t> arrived_;  // By rank: at how many rendezvous.
  std::vector<int64_t> left_;
  std::map<int64_t, Round> rounds_;
};

class RankProgram final : public gpu::Program {
 public:
  RankProgram(Machine& machine, std::shared_ptr<Rendezvous> rendezvous, CollectiveSpec spec,
              int rank)
      : machine_(machine),
        rendezvous_(std::move(rendezvous)),
        spec_(std::move(spec)),
        rank_(rank) {}

  absl::Status Launch(gpu::DriverStream& stream, std::span<const Operand> operands) override {
    const auto outputs = operands.begin() + std::ssize(spec_.tensors);
    BELFRY_RETURN_IF_ERROR(
        machine_.Launch(stream, {"Collective",
                                 {operands.begin(), outputs},
                                 std::bind_front(&Rendezvous::Arrive, rendezvous_, spec_, rank_,
                                                 machine_.IsCapturing(stream))}));
    // The inputs are in use until the end.
    const auto leave = [rendezvous = rendezvous_, spec = spec_, rank = rank_](void* const* all) {
      return rendezvous->Leave(spec, rank, all + spec.tensors.size());
    };
    return machine_.Launch(stream, {"Collective",
                                    {operands.begin(), operands.end()},
                                    leave,
                                    std::bind_front(&Rendezvous::MayLeave, rendezvous_, rank_)});
  }

 private:
  Machine& machine_;
  std::shared_ptr<Rendezvous> rendezvous_;
  CollectiveSpec spec_;
  int rank_;
};

class SimulatedCommunicator final : public gpu::Communicator {
 public:
  SimulatedCommunicator(Machine& machine, std::shared_ptr<Rendezvous> rendezvous)
      : machine_(machine), rendezvous_(std::move(rendezvous)) {}

  std::string library() const override { return "the simulated NCCL"; }
  ProgramOr Plan(const CollectiveSpec& spec, int rank) override {
    return std::make_unique<RankProgram>(machine_, rendezvous_, spec, rank);
  }
  absl::Status Check() override { return machine_.Enter("Check"); }
  void Abort() override { rendezvous_->Abort(); }

 private:
  Machine& machine_;
  std::shared_ptr<Rendezvous> rendezvous_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<gpu::Communicator>> NewCommunicator(Machine& machine,
                                                                   std::span<const int> gpus,
                                                                   Network* network) {
  std::string mailbox;
  if (network != nullptr) {
    for (int process = 0; process < network->size(); ++process) {
      if (!network->SharesGpusWith(process)) return Invalid("simulated cards must be on one host");
    }
    uint32_t id = std::random_device()();
    BELFRY_RETURN_IF_ERROR(network->Broadcast(std::as_writable_bytes(std::span(&id, 1)), 0));
    mailbox = fs::temp_directory_path() / absl::StrCat("belfry-sim-", id);
  }
  return std::make_unique<SimulatedCommunicator>(
      machine, std::make_shared<Rendezvous>(gpus, std::move(mailbox)));
}

}  // namespace belfry::internal::simulated
