#include "belfry/graph/autodiff.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"

namespace belfry::internal {
namespace {

// A term of a gradient, and the forward node whose device and tower it belongs to.
struct Term {
  Output value;
  const Node* origin;
  bool is_masked = false;
};

class Backpropagation {
 public:
  Backpropagation(const Output& y, std::span<const GradientTarget> targets,
                  absl::FunctionRef<Output(Output, Output)> add)
      : graph_(CurrentGraph()),
        add_(add),
        prefix_(CurrentState().name_scope + "gradients/"),
        first_(y.id()),
        last_(y.id()) {
    for (const GradientTarget& target : targets) {
      for (const int id : target.nodes) first_ = std::min(first_, id);
    }
    wanted_.resize(last_ - first_ + 1);
    terms_.resize(wanted_.size());
    for (const GradientTarget& target : targets) {
      for (const int id : target.nodes) {
        if (id <= last_) wanted_[id - first_] = true;
      }
    }
    for (int id = first_; id <= last_; ++id) {
      const Node& node = graph_.node(id);
      if (IsFloat(node.type.dtype) && AnyInputWanted(node)) wanted_[id - first_] = true;
    }
  }

  void Run(const Output& seed) {
    terms_.back().push_back({seed, &graph_.node(last_)});
    for (int id = last_; id >= first_; --id) {
      std::vector<Term>& terms = terms_[id - first_];
      if (terms.empty()) continue;
      const Node& node = graph_.node(id);
      StateGuard state;
      const SourceGuard at_forward_op(node.source);
      state->name_scope = absl::StrCat(prefix_, node.name, "/");
      // Where any term uses an element, a NaN in it is no longer hidden.
      const bool is_masked = std::ranges::all_of(terms, &Term::is_masked);
      terms = {{Sum(terms, node.device, node.tower), &node, is_masked}};
      PlaceLike(node, *state);
      if (AnyInputWanted(node)) Differentiate(id, terms[0]);
    }
  }

  Output Result(const GradientTarget& target) {
    std::vector<Term> terms;
    for (const int id : target.nodes) {
      if (id <= last_ && !terms_[id - first_].empty()) terms.push_back(terms_[id - first_][0]);
    }
    if (terms.empty()) return {};
    StateGuard state;
    const SourceGuard at_first_use(terms[0].origin->source);
    state->name_scope = absl::StrCat(prefix_, terms[0].origin->name, "/");
    return Sum(terms, target.device, kNoTower);
  }

 private:
  static void PlaceLike(const Node& node, BuildState& state) {
    state.setter = nullptr;
    state.input_getter = nullptr;
    state.device = node.device;
    state.tower = node.tower;
  }

  bool Wanted(int id) const { return id >= first_ && wanted_[id - first_]; }

  bool AnyInputWanted(const Node& node) const {
    return std::any_of(node.inputs.begin(), node.inputs.begin() + node.num_data_inputs(),
                       [this](int input) { return Wanted(input); });
  }

  // With the terms of an op that can merge them replaced by what it makes of them.
  static std::vector<Output> Merged(std::vector<Output> terms) {
    std::vector<const OpDef*> ops;
    for (const Output& term : terms) {
      const OpDef* const op = term.node().op;
      if (op->merge_terms && std::ranges::count(ops, op) == 0) ops.push_back(op);
    }
    for (const OpDef* const op : ops) {
      std::vector<Output> own;
      const auto is_own = [op](const Output& term) { return term.node().op == op; };
      std::ranges::copy_if(terms, std::back_inserter(own), is_own);
      const std::vector<Output> merged = own.size() > 1 ? op->merge_terms(own) : own;
      if (merged == own) continue;
      std::erase_if(terms, is_own);
      terms.insert(terms.end(), merged.begin(), merged.end());
    }
    return terms;
  }

  Output Sum(std::vector<Term> terms, const DeviceName& device, int tower) {
    if (terms.size() == 1) return terms[0].value;
    const auto place = [](const Term& term) {
      return std::tie(term.origin->tower, term.origin->device);
    };
    std::ranges::stable_sort(terms, {}, place);
    StateGuard state;
    Output total;
    for (auto term = terms.begin(); term != terms.end();) {
      const Term& leader = *term;
      PlaceLike(*leader.origin, *state);
      std::vector<Output> values;
      while (term != terms.end() && place(*term) == place(leader)) values.push_back(term++->value);
      Output local;
      for (const Output& value : Merged(std::move(values))) {
        local = local ? add_(local, value) : value;
      }
      state->device = device;
      state->tower = tower;
      total = total ? add_(total, local) : local;
    }
    return total;
  }

  // Those of all inputs, if the node has a rule that gives them together.
  static std::optional<std::vector<Output>> AllGradients(const Node& node,
                                                         const GradientContext& context) {
    if (node.custom_gradient) {
      std::vector<Output> custom;
      {
        const SourceGuard users_code;
        custom = node.custom_gradient(context.gradient);
      }
      if (custom.size() + 1 != node.inputs.size()) {
        Fail("a custom gradient returned ", custom.size(), " values for ", node.inputs.size() - 1,
             " inputs");
      }
      custom.insert(custom.begin(), Output());
      return custom;
    }
    if (node.op->gradients) {
      std::vector<Output> all = node.op->gradients(context);
      if (std::ssize(all) != node.num_data_inputs()) {
        Fail("the gradient rule of ", node.op->name, " returned ", all.size(), " values for ",
             node.num_data_inputs(), " inputs");
      }
      return all;
    }
    if (!node.op->gradient) {
      Fail(node.op->name, " ", Quoted(node.name),
           " cannot be differentiated: it has no gradient rule, or had a custom one that a stored "
           "graph does not keep. If no gradient should flow here, use StopGradient.");
    }
    return std::nullopt;
  }

  void Differentiate(int id, const Term& gradient) {
    const Node& node = graph_.node(id);
    std::vector<Output> inputs;
    for (const int input : node.inputs) inputs.emplace_back(&graph_, input);
    GradientContext context{inputs, node.attrs, {&graph_, id}, gradient.value};
    context.is_masked = gradient.is_masked;
    const std::optional<std::vector<Output>> all = AllGradients(node, context);
    const GradientMask mask = node.op->gradient_mask;
    const bool is_masked =
        mask == GradientMask::kInherited ? gradient.is_masked : mask == GradientMask::kAlways;

    for (int i = 0; i < node.num_data_inputs(); ++i) {
      if (!Wanted(node.inputs[i])) continue;
      context.input = i;
      const Output term = all ? (*all)[i] : node.op->gradient(context);
      if (!term) continue;
      RequireCurrent(term);
      if (term.dtype() != inputs[i].dtype() || !term.shape().IsCompatibleWith(inputs[i].shape())) {
        Fail("the gradient of ", Quoted(node.name), " gives ", term.type(), " for an input ",
             inputs[i].type());
      }
      terms_[node.inputs[i] - first_].push_back({term, &node, is_masked});
    }
  }

  const GraphData& graph_;
  absl::FunctionRef<Output(Output, Output)> add_;
  std::string prefix_;
  int first_;  // The vectors below cover the nodes from first_ to last_.
  int last_;
  std::vector<bool> wanted_;              // Whether the node depends on a target.
  std::vector<std::vector<Term>> terms_;  // Only their sum, once the node has been passed.
};

}  // namespace

std::vector<Output> Backpropagate(const Output& y, const Output& seed,
                                  std::span<const GradientTarget> targets,
                                  absl::FunctionRef<Output(Output, Output)> add) {
  Backpropagation backpropagation(y, targets, add);
  backpropagation.Run(seed);
  std::vector<Output> gradients;
  for (const GradientTarget& target : targets) gradients.push_back(backpropagation.Result(target));
  return gradients;
}

}  // namespace belfry::internal
