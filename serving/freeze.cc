#include "belfry/serving/freeze.h"

#include <algorithm>
#include <map>

#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/registry.h"
#include "belfry/serving/affine_folding.h"

namespace belfry::internal {
namespace {

constexpr int kNoNode = -1;
constexpr int kSeveralNodes = -2;

// Identity and its like, which are left out.
bool PassesOn(const Node& node) { return node.op->kind == OpKind::kView && !node.op->shape_inputs; }

bool FollowsAnUpdate(const Node& node) {
  return node.op->kind == OpKind::kRead && !node.control_inputs.empty();
}

class Freezer {
 public:
  Freezer(Session& session, const FreezeRequest& request)
      : session_(session),
        request_(request),
        source_(session.graph().data()),
        needs_(source_.num_nodes(), Need::kNothing),
        is_constant_(needs_.size()),
        reads_variables_(needs_.size()),
        sole_readers_(needs_.size(), kNoNode),
        copies_(needs_.size(), kNoNode) {}

  absl::StatusOr<FrozenGraph> Run() && {
    FindInputsAndConstants();
    FindNeeds();
    BELFRY_RETURN_IF_ERROR(ComputeConstants());
    for (const auto& [id, name] : input_names_) {
      if (needs_[id] == Need::kValues) BELFRY_RETURN_IF_ERROR(CopyOf(id).status());
    }
    for (int id = 0; id < source_.num_nodes(); ++id) {
      if (needs_[id] == Need::kNothing || is_constant_[id] || input_names_.contains(id)) continue;
      BELFRY_ASSIGN_OR_RETURN(copies_[id], CopyOp(id));
    }
    for (const auto& [name, value] : request_.outputs) {
      BELFRY_ASSIGN_OR_RETURN(const int copy, CopyOf(value.id()));
      result_.outputs.push_back({name, {&result_.graph.data(), copy}});
    }
    return std::move(result_);
  }

 private:
  enum class Need { kNothing, kShape, kValues };

  std::string NameOf(const Node& node) const {
    return std::string(absl::StripPrefix(node.name, request_.prefix));
  }

  static std::span<const int> InputsOf(const Node& node) {
    return std::span(node.inputs).first(PassesOn(node) ? 1 : node.inputs.size());
  }

  void FindInputsAndConstants() {
    for (const auto& [name, value] : request_.cuts) input_names_[value.id()] = name;
    const auto is_placeholder = [&](int id) {
      return source_.node(id).op->kind == OpKind::kPlaceholder;
    };
    for (int id = 0; id < source_.num_nodes(); ++id) {
      const Node& node = source_.node(id);
      if (is_placeholder(id)) input_names_.try_emplace(id, NameOf(node));
      if (node.op->kind == OpKind::kRandom && std::ranges::all_of(node.inputs, is_placeholder)) {
        input_names_.try_emplace(id, "noise");
      }
      is_constant_[id] =
          !input_names_.contains(id) && node.op->kind != OpKind::kRandom &&
          node.op->kind != OpKind::kCollective && !FollowsAnUpdate(node) &&
          std::ranges::all_of(node.inputs, [&](int input) { return is_constant_[input]; });
      reads_variables_[id] =
          node.op->kind == OpKind::kRead ||
          std::ranges::any_of(node.inputs, [&](int input) { return reads_variables_[input]; });
    }
  }

  void FindNeeds() {
    for (const auto& [name, value] : request_.outputs) {
      needs_[value.id()] = Need::kValues;
      sole_readers_[value.id()] = kSeveralNodes;
    }
    for (int id = source_.num_nodes() - 1; id >= 0; --id) {
      if (needs_[id] == Need::kNothing || is_constant_[id] || input_names_.contains(id)) continue;
      const Node& node = source_.node(id);
      for (int i = 0; i < std::ssize(InputsOf(node)); ++i) {
        const int input = node.inputs[i];
        const bool reads = i < node.num_data_inputs();
        needs_[input] = std::max(needs_[input], reads ? needs_[id] : Need::kShape);
        if (reads) sole_readers_[input] = sole_readers_[input] == kNoNode ? id : kSeveralNodes;
      }
    }
  }

  absl::Status ComputeConstants() {
    RunRequest request{.run_count = 0};
    for (int id = 0; id < source_.num_nodes(); ++id) {
      if (is_constant_[id] && needs_[id] != Need::kNothing)
        request.fetches.emplace_back(&source_, id);
    }
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> values, session_.Run(request));
    for (size_t i = 0; i < values.size(); ++i) constants_[request.fetches[i].id()] = values[i];
    return absl::OkStatus();
  }

  absl::StatusOr<int> Add(Node node) {
    GraphData& graph = result_.graph.data();
    node.name = graph.UniqueNodeName(std::move(node.name));
    node.source.file = graph.Intern(node.source.file);
    return graph.AddNode(std::move(node));
  }

  absl::StatusOr<int> AddWeights(std::string name, Tensor value) {
    BELFRY_ASSIGN_OR_RETURN(const int id, Add(ConstantNode(std::move(name), std::move(value))));
    result_.weights.insert(id);
    return id;
  }

  void NoteIfNoise(int id, const std::string& input) {
    while (PassesOn(source_.node(id))) id = source_.node(id).inputs[0];
    const OpDef& op = *source_.node(id).op;
    if (op.kind != OpKind::kRandom) return;
    result_.notes["noise/" + input] = op.name == "RandomNormal" ? "normal" : "uniform";
  }

  // Inputs and constants are copied when they are first asked for.
  absl::StatusOr<int> CopyOf(int id) {
    if (copies_[id] != kNoNode) return copies_[id];
    const Node& node = source_.node(id);
    if (is_constant_[id]) {
      BELFRY_ASSIGN_OR_RETURN(copies_[id], Add(ConstantNode(NameOf(node), constants_.at(id))));
      if (reads_variables_[id]) result_.weights.insert(copies_[id]);
      return copies_[id];
    }
    const auto& [dtype, shape] = node.type;
    BELFRY_ASSIGN_OR_RETURN(copies_[id],
                            Add({.name = input_names_.at(id),
                                 .op = &BuiltIn("Placeholder"),
                                 .attrs = {{"dtype", std::string(DTypeName(dtype))},
                                           {"shape", Integers(shape.begin(), shape.end())}},
                                 .source = node.source}));
    result_.inputs.emplace_back(&result_.graph.data(), copies_[id]);
    NoteIfNoise(id, result_.inputs.back().name());
    return copies_[id];
  }

  // An input of the result that has the same batch size, if that is all that the node wants of its
  // `index`th input, and nothing wants more.
  int StandInFor(const Node& node, int index) const {
    const int input = node.inputs[index];
    const AttrValue* const axes = node.attrs.Find("dim_axes");
    if (!input_names_.contains(input) || needs_[input] != Need::kShape || axes == nullptr ||
        index < node.num_data_inputs()) {
      return kNoNode;
    }
    Integers sourced = std::get<Integers>(*axes);
    std::erase(sourced, -1);
    const auto batched = std::ranges::find_if(result_.inputs, [](const Output& other) {
      return other.rank() > 0 && other.shape()[0] == kAny;
    });
    return sourced[index - node.num_data_inputs()] == 0 && batched != result_.inputs.end()
               ? batched->id()
               : kNoNode;
  }

  absl::StatusOr<int> CopyOp(int id) {
    const Node& node = source_.node(id);
    if (const auto found = absorbed_.find(id); found != absorbed_.end())
      return CopyOf(found->second);
    if (PassesOn(node)) return CopyOf(node.inputs[0]);
    if (node.op->kind == OpKind::kCollective) {
      return Invalid(node.Describe(), " cannot be exported: it needs the other towers");
    }
    if (FollowsAnUpdate(node))
      return Invalid(node.Describe(), " cannot be exported: an export updates no variable");
    const std::optional<FoldedProduct> folded =
        FoldIntoProduct({source_, constants_, sole_readers_}, id);
    Node copy{.name = NameOf(node), .op = node.op, .attrs = node.attrs, .source = node.source};
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      int& input = copy.inputs.emplace_back(StandInFor(node, i));
      if (input != kNoNode) continue;
      BELFRY_ASSIGN_OR_RETURN(input, folded && i == 1
                                         ? AddWeights(copy.name + "/weights", folded->weights)
                                         : CopyOf(node.inputs[i]));
    }
    BELFRY_ASSIGN_OR_RETURN(const int result, Add(copy));
    if (!folded) return result;
    absorbed_.insert(folded->absorbed.begin(), folded->absorbed.end());
    if (!folded->bias) return result;
    BELFRY_ASSIGN_OR_RETURN(const int bias, AddWeights(copy.name + "/bias", *folded->bias));
    return Add({.name = copy.name + "/biased",
                .op = &BuiltIn("Add"),
                .inputs = {result, bias},
                .source = node.source});
  }

  Session& session_;
  const FreezeRequest& request_;
  const GraphData& source_;
  // All by the source's nodes.
  std::map<int, std::string> input_names_;
  std::vector<Need> needs_;
  std::vector<bool> is_constant_;
  std::vector<bool> reads_variables_;  // Itself, or through its inputs.
  std::vector<int> sole_readers_;
  std::map<int, Tensor> constants_;  // Those that other ops read.
  std::map<int, int> absorbed_;
  std::vector<int> copies_;
  FrozenGraph result_;
};

}  // namespace

RunRequest RequestFor(const FrozenGraph& frozen, std::span<const Tensor> inputs) {
  RunRequest request{.run_count = 0};
  for (size_t i = 0; i < inputs.size(); ++i) request.feeds.push_back({frozen.inputs[i], inputs[i]});
  for (const NamedOutput& output : frozen.outputs) request.fetches.push_back(output.value);
  return request;
}

Node ConstantNode(std::string name, Tensor value) {
  return {
      .name = std::move(name), .op = &BuiltIn("Constant"), .attrs = {{"value", std::move(value)}}};
}

absl::StatusOr<FrozenGraph> Freeze(Session& session, const FreezeRequest& request) {
  return Freezer(session, request).Run();
}

}  // namespace belfry::internal
