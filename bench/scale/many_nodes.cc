// Times building, differentiating, saving, loading and planning a graph of 100,000 nodes and one of
// 1,000,000, gradients included, and prints the ratios of their times and of their peak memory.
#include <malloc.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "absl/strings/str_format.h"
#include "belfry/belfry.h"

namespace belfry {
namespace {

constexpr std::array kPhases = {"build", "differentiate", "save", "load", "plan"};
constexpr int kNodesPerLayer = 14;

struct Cost {
  double seconds = INFINITY;
  double mebibytes = 0;
};
using Costs = std::array<Cost, kPhases.size()>;

double StatusMebibytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == field && status >> kib) break;
  }
  return kib / 1024;
}

// Keeps the best time. The memory is how far the peak rises above the start.
void Measure(Cost& cost, const std::function<void()>& phase) {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";
  const double before = StatusMebibytes("VmRSS:");
  const auto start = std::chrono::steady_clock::now();
  phase();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  cost = {std::min(cost.seconds, took.count()), StatusMebibytes("VmHWM:") - before};
}

void Require(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// A residual chain over two devices, with a variable in each layer. Gives its number of nodes.
int MeasureAll(int layers, Costs& costs) {
  const auto path = std::filesystem::temp_directory_path() / "belfry-many-nodes.pb";
  const Graph graph;
  const GraphScope scope(graph);
  RunRequest request;
  Output cost;
  Measure(costs[0], [&] {
    Output x = Placeholder("x", kF32, {2, 4});
    request.feeds = {{x, Tensor(kF32, {2, 4})}};
    for (int layer = 0; layer < layers; ++layer) {
      const DeviceScope placed(Cpu(layer / 100 % 2));
      x = x + Tanh(MatMul(x, GetWeight(absl::StrCat("layer", layer, "/W"), {4, 4})));
    }
    cost = Sum(x);
  });
  Measure(costs[1], [&] {
    const std::vector<Variable> variables = graph.variables();
    const std::vector<Output> gradients = Gradients(cost, variables);
    for (size_t i = 0; i < variables.size(); ++i) {
      const DeviceScope beside(variables[i].device());
      request.targets.push_back(Assign(variables[i], variables[i].Read() - gradients[i]));
    }
  });
  Measure(costs[2], [&] { Require(SaveGraph(graph, path)); });
  Measure(costs[3], [&] { Require(LoadGraph(path, AllOps()).status()); });
  Measure(costs[4], [&] { Require(NewSession(graph).Summarize(request).status()); });
  std::filesystem::remove(path);
  return graph.num_nodes();
}

}  // namespace
}  // namespace belfry

int main() {
  using belfry::kPhases;
  belfry::Costs small;
  belfry::Costs large;
  int few = 0;
  int many = 0;
  for (int round = 0; round < 5; ++round) {
    few = belfry::MeasureAll(100'000 / belfry::kNodesPerLayer, small);
    many = belfry::MeasureAll(1'000'000 / belfry::kNodesPerLayer, large);
  }
  std::cout << few << " and " << many << " nodes\n";
  for (size_t i = 0; i < kPhases.size(); ++i) {
    std::cout << absl::StrFormat("%-14s %6.2f s %6.2f s %5.1fx   %6.0f MiB %6.0f MiB %5.1fx\n",
                                 kPhases[i], small[i].seconds, large[i].seconds,
                                 large[i].seconds / small[i].seconds, small[i].mebibytes,
                                 large[i].mebibytes, large[i].mebibytes / small[i].mebibytes);
  }
}
