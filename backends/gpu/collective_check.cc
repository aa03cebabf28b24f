#include "belfry/backends/gpu/collective_check.h"

#include <algorithm>
#include <mutex>

#include "belfry/backends/gpu/trial.h"
#include "belfry/base/status.h"
#include "belfry/runtime/cluster/agreement.h"

namespace belfry::internal::gpu {
namespace {

// A rank's operands. Its values are -1, 0 and 1, whose sums are exact in any order.
class RankTrial {
 public:
  RankTrial(const CollectiveSpec& spec, int rank, int ranks, const std::string& library) {
    const int tensors = static_cast<int>(spec.tensors.size());
    for (int i = 0; i < 2 * tensors; ++i) {
      const Route& route = spec.routes[i % tensors];
      const bool is_output = i >= tensors;
      const bool is_there = is_output ? route.Receives(rank) : route.Sends(rank);
      slots_.push_back(SlotOf(spec, i % tensors, is_output));
      if (!is_there) slots_.back().bytes = 0;
    }
    for (int i = 0; i < tensors; ++i) {
      const Route route = spec.routes[i];
      const auto term = [whole = SlotOf(spec, i, false), i, ranks](int sender) {
        return SeededInput{whole, -1, 2, 1, static_cast<uint64_t>(i) * ranks + sender + 1};
      };
      Expectation& expectation = expectations_.emplace_back(
          absl::StrCat(library, route.is_sum() ? "'s sum" : "'s broadcast", " on rank ", rank));
      if (route.Sends(rank)) expectation.inputs = {term(rank)};
      if (route.Receives(rank)) expectation.results = {slots_[tensors + i]};
      expectation.consult = [=](std::span<const Tensor>) -> absl::StatusOr<Oracle> {
        std::vector<double> sums;
        for (int sender = 0; sender < ranks && route.Receives(rank); ++sender) {
          if (!route.Sends(sender)) continue;
          SeededInput period = term(sender);
          period.slot.bytes =
              std::min(period.slot.bytes, kSeededPeriod * SizeOf(period.slot.element));
          BELFRY_ASSIGN_OR_RETURN(const Tensor values, Draw(period));
          sums.resize(values.num_elements());
          for (int64_t at = 0; at < std::ssize(sums); ++at) sums[at] += values.At(at);
        }
        return [sums](int, int64_t element) { return Estimate{sums[element % kSeededPeriod]}; };
      };
    }
  }

  // Allocating may wait for a card, so all ranks do it before any launches.
  absl::Status Prepare(Gpu& gpu, ProgramOr program) {
    BELFRY_ASSIGN_OR_RETURN(program_, std::move(program));
    BELFRY_ASSIGN_OR_RETURN(trial_, Trial::Prepare(gpu, expectations_));
    BELFRY_ASSIGN_OR_RETURN(operands_, trial_->OperandsFor(slots_));
    return absl::OkStatus();
  }

  absl::Status Run() {
    BELFRY_RETURN_IF_ERROR(program_->Launch(trial_->stream(), operands_));
    return trial_->Compare();
  }

 private:
  static Slot SlotOf(const CollectiveSpec& spec, int tensor, bool is_output) {
    const TensorType& type = spec.tensors[tensor];
    const Element element = spec.bfloat16_wire ? Element::kBFloat16 : ElementOf(type.dtype);
    return {is_output ? Slot::Home::kOutput : Slot::Home::kInput, tensor, element,
            type.shape.num_elements() * SizeOf(element), is_output};
  }

  std::vector<Slot> slots_;
  std::vector<Expectation> expectations_;
  std::unique_ptr<Program> program_;
  std::optional<Trial> trial_;
  std::vector<Operand> operands_;
};

absl::Status RunTrials(const CollectiveSpec& spec, const Members& members,
                       absl::FunctionRef<ProgramOr(int rank)> plan,
                       absl::FunctionRef<void()> abort) {
  const int ranks = static_cast<int>(members.gpus.size());
  std::vector<std::pair<Gpu*, std::unique_ptr<RankTrial>>> trials;
  for (int rank = 0; rank < ranks; ++rank) {
    Gpu* const gpu = members.gpus[rank];
    if (gpu == nullptr) continue;
    trials.emplace_back(gpu, std::make_unique<RankTrial>(spec, rank, ranks, members.library));
    BELFRY_RETURN_IF_ERROR(trials.back().second->Prepare(*gpu, plan(rank)));
  }
  std::mutex mutex;
  absl::Status first_failure;
  ThreadPool(static_cast<int>(trials.size())).OnEachThread([&](int index) {
    const absl::Status status = Untrusted(trials[index].second->Run(), *trials[index].first);
    if (status.ok()) return;
    const std::lock_guard lock(mutex);
    first_failure.Update(status);
    abort();
  });
  return first_failure;
}

}  // namespace

absl::Status CheckCollective(const CollectiveSpec& spec, const Members& members,
                             absl::FunctionRef<ProgramOr(int rank)> plan,
                             absl::FunctionRef<void()> abort) {
  Verdicts* const verdicts = (*std::ranges::find_if(members.gpus, std::identity()))->verdicts();
  if (verdicts == nullptr) return absl::OkStatus();
  std::string gpus;
  for (const Gpu* gpu : members.gpus) absl::StrAppend(&gpus, gpu ? gpu->identity() : "", ";");
  if (members.network != nullptr) {
    BELFRY_ASSIGN_OR_RETURN(
        const std::vector<int64_t> all,
        AllGather(*members.network, "naming GPUs", static_cast<int64_t>(Digest(gpus))));
    gpus = absl::StrJoin(all, ";");
  }
  std::string subject = absl::StrCat(members.library, " ", gpus, spec.bfloat16_wire);
  for (size_t i = 0; i < spec.tensors.size(); ++i) {
    absl::StrAppend(&subject, spec.tensors[i], Literal(spec.routes[i]));
  }
  bool is_known = verdicts->Find(subject) == Verdicts::kRight;
  if (members.network != nullptr) {
    BELFRY_ASSIGN_OR_RETURN(const std::vector<int64_t> all,
                            AllGather(*members.network, "checking a collective", is_known ? 1 : 0));
    is_known = std::ranges::min(all) == 1;
  }
  if (is_known) return absl::OkStatus();
  BELFRY_RETURN_IF_ERROR(RunTrials(spec, members, plan, abort));
  verdicts->Record(subject, Verdicts::kRight);
  return absl::OkStatus();
}

}  // namespace belfry::internal::gpu
