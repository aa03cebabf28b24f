// Sessions on simulated GPUs whose options a test chooses.
#ifndef BELFRY_TESTS_GPU_SIMULATION_H_
#define BELFRY_TESTS_GPU_SIMULATION_H_

#include "belfry/backends/cpu/cpu_backend.h"
#include "belfry/backends/gpu/gpu_backend.h"
#include "belfry/backends/simulated/simulated_driver.h"

namespace belfry::internal {

inline Session SimulatedSession(Graph graph, const simulated::Options& machine,
                                const SessionOptions& options = {}) {
  const auto load = [machine] { return simulated::NewDriver(machine); };
  return {std::move(graph), gpu::NewBackend("sim", load, options.gpu, cpu::NewBackend(1)), options};
}

inline DeviceName Sim(int index) { return {"sim", index}; }

}  // namespace belfry::internal

#endif  // BELFRY_TESTS_GPU_SIMULATION_H_
