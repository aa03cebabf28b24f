#include "belfry/tests/fuzz/graph_runner.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <set>

#include "belfry/backends/cpu/cpu_backend.h"
#include "belfry/base/convert.h"
#include "belfry/base/random.h"
#include "belfry/graph/graph_data.h"
#include "belfry/runtime/session.h"
#include "belfry/tests/fuzz/target.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): ASan's.
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void* start, size_t size);

namespace belfry::fuzz {
namespace {

using internal::GraphData;
using internal::Node;

constexpr int64_t kMaxTensorElements = 1 << 13;
constexpr size_t kMaxDevices = 4;
constexpr int64_t kSizes[] = {0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 17};
constexpr double kWildValues[] = {-1,
                                  1000,
                                  0x1p31,
                                  -0x1p31,
                                  0x1p63,
                                  -0x1p63,
                                  std::numeric_limits<double>::infinity(),
                                  std::numeric_limits<double>::quiet_NaN()};

// By node. None for a node that refuses its inputs' sizes, and for those that depend on it.
using Types = std::vector<std::optional<TensorType>>;

Types ChooseTypes(const GraphData& graph, RandomStream& random) {
  const auto any_size = [&] { return kSizes[random.Below(std::size(kSizes))]; };
  std::array<int64_t, kMaxRank> usual_sizes{};  // Placeholders mostly have to agree.
  std::ranges::generate(usual_sizes, any_size);
  Types types;
  for (const Node& node : graph.nodes()) {
    std::vector<TensorType> inputs;
    for (const int input : node.inputs) {
      if (types[input]) inputs.push_back(*types[input]);
    }
    std::optional<TensorType>& type = types.emplace_back();
    if (inputs.size() < node.inputs.size()) continue;
    const absl::StatusOr<TensorType> inferred = InferType(graph, node, inputs);
    if (!inferred.ok()) continue;
    type = *inferred;
    for (int axis = 0; node.op->kind == OpKind::kPlaceholder && axis < type->shape.rank(); ++axis) {
      int64_t& size = type->shape[axis];
      if (size == kAny) size = random.Below(8) == 0 ? any_size() : usual_sizes[axis];
    }
    if (!type->shape.is_known() || !type->shape.Check().ok()) type.reset();
  }
  return types;
}

bool IsSmall(const GraphData& graph, const Types& types) {
  std::set<DeviceName> devices;
  for (const internal::VariableInfo& variable : graph.variables()) {
    if (variable.type.shape.num_elements() > kMaxTensorElements) return false;
    devices.insert(variable.device);
  }
  for (const Node& node : graph.nodes()) devices.insert(node.device);
  return devices.size() <= kMaxDevices && std::ranges::none_of(types, [](const auto& type) {
           return type && type->shape.num_elements() > kMaxTensorElements;
         });
}

// A tensor's storage is padded to the next multiple of 64 bytes, which would hide a short overrun.
Tensor Fenced(const TensorType& type) {
  Tensor tensor(type.dtype, type.shape);
  const std::span<std::byte> bytes = tensor.bytes();
  if (__asan_poison_memory_region != nullptr) {
    __asan_poison_memory_region(bytes.data() + bytes.size(), 64 - bytes.size() % 64);
  }
  return tensor;
}

// Most tensors would serve as indices. The others hold some that are far out of range.
Tensor MadeUp(const TensorType& type, RandomStream& random) {
  Tensor tensor = Fenced(type);
  const bool is_wild = random.Below(3) == 0;
  const double high = 1 + random.Below(6);
  VisitDType(type.dtype, [&]<typename T>(T) {
    for (T& value : tensor.values<T>()) {
      value = internal::Convert<T>(is_wild && random.Below(4) == 0
                                       ? kWildValues[random.Below(std::size(kWildValues))]
                                       : random.Uniform(0, high));
    }
  });
  return tensor;
}

class Runner {
 public:
  Runner(const Graph& graph, Types types, RandomStream& random)
      : graph_(graph.data()),
        types_(std::move(types)),
        random_(random),
        session_(graph, internal::cpu::NewBackend(random.Below(8) == 0 ? 2 : 1),
                 {.plan = {.fuse = random.Below(4) > 0, .verify = true}}) {}

  void RunTogether() {
    RunRequest request;
    for (int id = 0; id < graph_.num_nodes(); ++id) {
      if (!types_[id]) continue;
      if (graph_.node(id).op->kind == OpKind::kPlaceholder) {
        AddFeed(id, request);
      } else if (id + 1 == graph_.num_nodes() || random_.Below(3) == 0) {
        AddResult(id, request);
      } else {
        request.targets.emplace_back(&graph_, id);
      }
    }
    Run(request);
  }

  // Temporaries share an arena, within which ASan sees no overrun. Feeds and fetches do not.
  void RunAlone(int id) {
    const std::vector<int>& inputs = graph_.node(id).inputs;
    if (!types_[id] || inputs.empty()) return;
    RunRequest request;
    for (const int input : std::set(inputs.begin(), inputs.end())) AddFeed(input, request);
    AddResult(id, request);
    Run(request);
  }

 private:
  void AddFeed(int id, RunRequest& request) {
    request.feeds.push_back({Output(&graph_, id), MadeUp(*types_[id], random_)});
  }

  void AddResult(int id, RunRequest& request) const {
    if (graph_.node(id).has_value()) {
      request.fetches.emplace_back(&graph_, id);
    } else {
      request.targets.emplace_back(&graph_, id);
    }
  }

  void Run(const RunRequest& request) {
    std::vector<Tensor> results;
    for (const Output& fetch : request.fetches) results.push_back(Fenced(*types_[fetch.id()]));
    const absl::Status status = session_.Run(request, results);
    Require(!absl::IsInternal(status), status.ToString());
  }

  const GraphData& graph_;
  Types types_;
  RandomStream& random_;
  Session session_;
};

}  // namespace

void RunIfSmall(const Graph& graph, uint64_t seed) {
  RandomStream random(seed);
  Types types = ChooseTypes(graph.data(), random);
  if (!IsSmall(graph.data(), types)) return;
  Runner runner(graph, std::move(types), random);
  runner.RunTogether();
  for (int id = 0; id < graph.num_nodes(); ++id) runner.RunAlone(id);
}

}  // namespace belfry::fuzz
