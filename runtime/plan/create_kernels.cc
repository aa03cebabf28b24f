#include <algorithm>
#include <map>
#include <tuple>

#include "belfry/base/status.h"
#include "belfry/runtime/plan/packed_constants.h"
#include "belfry/runtime/plan/passes.h"
#include "belfry/runtime/plan/run_now.h"
#include "belfry/runtime/plan/step_summary.h"

namespace belfry::internal {
namespace {

// One value in one format, and who wants it.
struct Pack {
  int first_reader;  // A step.
  PlanOperand source;
  int packed;  // A value.
  std::string format;
  // A packer from each device that reads it.
  std::map<int, std::unique_ptr<Kernel>> packers;
};

class Packer {
 public:
  Packer(Plan& plan, const DeviceSet& devices) : plan_(plan), devices_(devices) {}

  void Request(int index, Packing packing) {
    Step& step = plan_.steps[index];
    PlanOperand& operand = step.inputs[packing.input];
    // Devices that read a variable or a constant in place also share its packed form.
    const Value::Home home = plan_.values[operand.value].home;
    const bool shared = (home == Value::Home::kVariable || home == Value::Home::kConstant) &&
                        devices_.OnHost(step.device);
    const Shape& shape = operand.type.shape;
    const auto [entry, is_new] =
        indexes_.try_emplace({operand.value, Integers(shape.begin(), shape.end()), packing.format,
                              shared ? kHost : step.device},
                             packs_.size());
    if (is_new) {
      packs_.push_back({index, operand,
                        plan_.AddValue({.type = {kU8, {packing.bytes}}, .node = step.node}),
                        absl::StrCat(operand.type, packing.format)});
    }
    Pack& pack = packs_[entry->second];
    pack.packers.try_emplace(step.device, std::move(packing.packer));
    operand = plan_.OperandOf(pack.packed);
  }

  // Packs the constants in host memory now, so that no run has to.
  absl::Status PackConstants() {
    for (Pack& pack : packs_) {
      const Value& source = plan_.values[pack.source.value];
      if (source.home != Value::Home::kConstant || source.device != kHost) continue;
      const auto packers = std::exchange(pack.packers, {});
      const auto& [index, packer] = *packers.begin();
      Value& packed = plan_.values[pack.packed];
      packed.home = Value::Home::kConstant;
      const auto make = [&]() -> absl::StatusOr<Tensor> {
        BELFRY_ASSIGN_OR_RETURN(Tensor bytes, Tensor::Allocate(packed.type));
        const void* const input = source.constant.bytes().data();
        BELFRY_RETURN_IF_ERROR(
            RunNow(devices_.device(index), *packer, {&input, 1}, bytes.bytes().data()));
        return bytes;
      };
      BELFRY_ASSIGN_OR_RETURN(plan_.packed_constants.emplace_back(),
                              SharePacked(source.constant, pack.format, make));
      packed.constant = plan_.packed_constants.back()->packed;
    }
    return absl::OkStatus();
  }

  // Shared packs come first, spread evenly over their readers, who would otherwise wait for them.
  // The others come just before they are needed.
  void InsertSteps() {
    std::vector<Step> steps = std::exchange(plan_.steps, {});
    std::vector<int64_t> loads(devices_.size());
    for (Pack& pack : packs_) {
      if (pack.packers.size() > 1) AddStep(pack, loads);
    }
    auto pack = packs_.begin();
    for (int index = 0; index < std::ssize(steps); ++index) {
      for (; pack != packs_.end() && pack->first_reader == index; ++pack) {
        if (pack->packers.size() == 1) AddStep(*pack, loads);
      }
      plan_.steps.push_back(std::move(steps[index]));
    }
  }

 private:
  void AddStep(Pack& pack, std::vector<int64_t>& loads) {
    auto& [device, packer] = *std::ranges::min_element(
        pack.packers, {}, [&](const auto& entry) { return loads[entry.first]; });
    Value& packed = plan_.values[pack.packed];
    packed.device = device;
    loads[device] += packed.type.bytes();
    plan_.steps.push_back({.kind = Step::Kind::kPack,
                           .node = packed.node,
                           .device = device,
                           .inputs = {pack.source},
                           .outputs = {pack.packed},
                           .kernel = std::move(packer)});
  }

  Plan& plan_;
  const DeviceSet& devices_;
  std::vector<Pack> packs_;
  std::map<std::tuple<int, Integers, std::string, int>, size_t> indexes_;
};

absl::Status Blame(const absl::Status& status, const Step& step, const DeviceSet& devices) {
  if (status.ok()) return status;
  return WithContext(status, step.node->Describe(), " on ", devices.name(step.device));
}

// A check on a GPU needs memory for its operands, which earlier plans' arenas can spare.
absl::Status WithRoom(DeviceSet& devices, absl::FunctionRef<absl::Status()> work) {
  const absl::Status status = work();
  return absl::IsResourceExhausted(status) && devices.ReleaseGpuArenas() ? work() : status;
}

void MarkSharedWeights(Plan& plan) {
  constexpr size_t kManyProducts = 4;
  std::map<std::tuple<int, int, int64_t>, std::vector<Step*>> products;
  for (Step& step : plan.steps) {
    if (!step.is_product() || step.op != "MatMul") continue;
    products[{step.device, step.inputs[1].value, step.attrs->integer("transpose_b")}].push_back(
        &step);
  }
  for (const auto& [weights, steps] : products) {
    for (Step* const step : steps) step->shares_weights = steps.size() >= kManyProducts;
  }
}

}  // namespace

absl::Status CreateKernels(Plan& plan, DeviceSet& devices) {
  MarkSharedWeights(plan);
  Packer packer(plan, devices);
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    Step& step = plan.steps[index];
    if (step.kind != Step::Kind::kOp && step.kind != Step::Kind::kLoop) continue;
    const auto create = [&]() -> absl::Status {
      BELFRY_ASSIGN_OR_RETURN(step.kernel, plan.KernelFor(step, devices.device(step.device),
                                                          &devices.engine_choices()));
      return absl::OkStatus();
    };
    BELFRY_RETURN_IF_ERROR(Blame(WithRoom(devices, create), step, devices));
    step.flops = CountFlops(plan, step);
    for (Packing& packing : step.kernel->TakePackings()) packer.Request(index, std::move(packing));
  }
  BELFRY_RETURN_IF_ERROR(packer.PackConstants());
  packer.InsertSteps();
  return absl::OkStatus();
}

absl::Status CompileAndCheck(Plan& plan, DeviceSet& devices) {
  std::vector<Step*> steps;
  for (Step& step : plan.steps) {
    if (step.kernel && !devices.OnHost(step.device)) steps.push_back(&step);
  }
  if (steps.empty()) return absl::OkStatus();
  std::vector<absl::Status> compiled(steps.size());
  ThreadPool pool(std::min(CountUsableCores(), static_cast<int>(steps.size())));
  pool.ParallelFor(std::ssize(steps), [&](int64_t index, int /*thread*/) {
    try {
      compiled[index] = steps[index]->kernel->Compile();
    } catch (const std::bad_alloc&) {
      compiled[index] = absl::ResourceExhaustedError("out of memory");
    }
  });
  for (size_t index = 0; index < steps.size(); ++index) {
    absl::Status status = compiled[index];
    if (status.ok()) status = WithRoom(devices, [&] { return steps[index]->kernel->SelfCheck(); });
    BELFRY_RETURN_IF_ERROR(Blame(status, *steps[index], devices));
  }
  return absl::OkStatus();
}

}  // namespace belfry::internal
