// How a checkpoint's state holds what a session has settled about its GPUs.
#ifndef BELFRY_RUNTIME_DEVICE_GPU_CHOICES_H_
#define BELFRY_RUNTIME_DEVICE_GPU_CHOICES_H_

#include <map>
#include <string>

#include "belfry/runtime/cluster/network.h"

namespace belfry::internal {

// Present if the run left TF32 to the default, and so used it for convolutions.
inline constexpr char kRoundsConvolutions[] = "gpu/tf32_convolutions";

// Adds the choices of every process to `state`. With a network, all call it.
absl::Status CollectEngineChoices(const EngineChoices& own, Network* network,
                                  std::map<std::string, double>& state);
// Takes this process's back.
void RestoreEngineChoices(const std::map<std::string, double>& state, const Network* network,
                          EngineChoices& own);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_DEVICE_GPU_CHOICES_H_
