// The passes that turn a request into a plan, in the order in which pipeline.cc runs them.
// None recurses over the graph, and no hash table's order reaches a plan.
#ifndef BELFRY_RUNTIME_PLAN_PASSES_H_
#define BELFRY_RUNTIME_PLAN_PASSES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "belfry/runtime/device/device_set.h"
#include "belfry/runtime/plan/plan.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

// Applies the execution rule: keeps the needed nodes, gives them their sizes, and binds each read
// to the value that it sees. Views and control edges end here, and so do the composites that have
// no kernel.
absl::StatusOr<Plan> Lower(const GraphData& graph, const RunRequest& request,
                           const DeviceSet& devices, uint64_t seed);

// Puts each collective after the inputs of all its ranks.
absl::Status SortSteps(Plan& plan);

// Where one GPU adds up terms from all the others, as a variable's owner does its gradients, a
// collective brings it the sum.
void ReduceToOwners(Plan& plan, const DeviceSet& devices);

// Turns the collectives that the backend has no use for into sums and copies on each rank.
void InlineCollectives(Plan& plan, const DeviceSet& devices);

// Lets convolutions and matrix products use TF32 or bfloat16 on the devices that have it, or
// emulates the latter.
void LowerPrecision(Plan& plan, const DeviceSet& devices, const SessionOptions& options);

// Drops ops that change nothing, moves broadcasts later, merges duplicates and folds constants.
absl::Status Simplify(Plan& plan, const PlanOptions& options, Device& host);

void RemoveDeadSteps(Plan& plan);

// Where a gradient is summed only to check that it is finite, checks a bound from its operands, so
// that the two passes which follow need never store it whole.
void BoundChecks(Plan& plan, const DeviceSet& devices);

// Where a table loses a multiple of its looked-up rows' gradient, as under SGD, touches only those
// rows.
void UpdateRows(Plan& plan, const DeviceSet& devices);

// Moves the sum of a tower's short gradients to the CPU that reads it, whose loop can then compute
// all.
void MoveShortSums(Plan& plan, const DeviceSet& devices);

// Makes the run fail at the value where the NaN or infinity in its results began, and commit
// nothing.
void AddFiniteChecks(Plan& plan);

// On a GPU, has a product add its bias and apply its ReLU, where that spares a pass.
void JoinEpilogues(Plan& plan, const DeviceSet& devices);

// Makes a loop of each float32 elementwise op and reduction.
void MakeLoops(Plan& plan);
// On a GPU, frees a variance from its mean, so that one loop can compute both.
void JoinMoments(Plan& plan, const DeviceSet& devices);
void FuseLoops(Plan& plan);
// On a CPU, has a loop compute again what is cheaper than to read it from an earlier loop.
void RepeatCheapOps(Plan& plan, const DeviceSet& devices);
// On a CPU, has the loops that take short gradients compute them, a few rows at a time.
void FuseGradients(Plan& plan, const DeviceSet& devices);
// On a GPU, has elementwise loops read bytes in place of their casts to float32.
void ReadBytesInLoops(Plan& plan, const DeviceSet& devices);

// Has collectives carry what GPUs read of each other, variables above all, in place of copies.
void BroadcastFromOwners(Plan& plan, const DeviceSet& devices);

// Keeps this process's part of the whole job's plan, with the steps that exchange values with the
// others. All processes run it together.
absl::Status SplitAmongProcesses(Plan& plan, const DeviceSet& devices, const MpiOptions& options);

// Gathers collectives into buckets, and gives each rank its own step and kernel.
absl::Status BucketCollectives(Plan& plan, const DeviceSet& devices);

// Adds the copies that bring values to devices with memory of their own, and fetches to the host.
void Partition(Plan& plan, const DeviceSet& devices);

// Has GPUs store the values between their bfloat16 products as bfloat16.
void NarrowActivations(Plan& plan, const DeviceSet& devices);

// Also adds the steps that pack their inputs.
absl::Status CreateKernels(Plan& plan, DeviceSet& devices);

// Fixes the order, putting off what has to wait for another device. A variable's new value is
// written in place if all readers of the old one, and all steps that may refuse their data, can go
// first; otherwise it is copied there afterwards.
void Schedule(Plan& plan, const DeviceSet& devices);

// Spreads the largest updates over the CPUs.
absl::Status ShareUpdates(Plan& plan, DeviceSet& devices);

// Lets a GPU's small steps and updates share launches.
void MergeLaunches(Plan& plan, const DeviceSet& devices);

// Compiles the GPUs' kernels on all cores, and has each check itself.
absl::Status CompileAndCheck(Plan& plan, DeviceSet& devices);

enum class MemoryReuse { kNone, kQuick, kTight };

// Gives temporaries and scratch their offsets in the arenas.
void PlanMemory(Plan& plan, int devices, MemoryReuse how);

// Where an arena is larger than the options or its device allow, plans the memory anew, with steps
// that compute values again in place of keeping them.
absl::Status FitMemory(Plan& plan, const DeviceSet& devices, double limit_mib);

// Checks that every value is written once, before it is read, and at the size at which it is read.
absl::Status VerifyPlan(const Plan& plan);
// After PlanMemory: checks that no two values that are alive at once overlap.
absl::Status VerifyMemory(const Plan& plan);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_PASSES_H_
