#include "belfry/onnx/importer.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/graph_data.h"
#include "belfry/graph/scopes.h"
#include "belfry/onnx/folding.h"
#include "belfry/onnx/onnx_file.h"

namespace belfry::internal {
namespace {

using importing::Call;
using importing::Value;
using importing::Values;
using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using OperatorSets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;
using Names = std::set<std::string_view>;

constexpr int kMaxDepth = 32;           // Of functions and subgraphs.
constexpr int64_t kMaxNodes = 500'000;  // With loops unrolled and functions inlined.
constexpr size_t kMaxScopeBytes = 100;

// Ends the import, where a GraphError only refuses one node.
struct PastLimit {
  std::string what;
};
// What a refused node has left undone.
struct Unavailable {};

// The names that a graph or a function's body sees. An empty value is that of a refused node.
struct Frame {
  const OperatorSets& sets;
  const Call::Attributes* arguments = nullptr;
  const Frame* outer = nullptr;
  std::map<std::string, Value, std::less<>> values;
  int depth = 0;
};

bool IsStandard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// With all that its subgraphs use, whose depth protobuf has bounded.
void AddUses(const onnx::NodeProto& node, Names& used) {
  used.insert(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::NodeProto& inner : attribute.g().node()) AddUses(inner, used);
    for (const onnx::ValueInfoProto& port : attribute.g().output()) used.insert(port.name());
  }
}

class Importer {
 public:
  Importer(const OnnxModel::Content& content, const OnnxRequest& request)
      : content_(content), request_(request), first_node_(CurrentGraph().num_nodes()) {
    make_weight_ = [&request](const std::string& name, const Tensor& values, bool trainable) {
      return request.weight ? request.weight(NameFromOnnx(name), values, trainable)
                            : Constant(values);
    };
    for (const onnx::FunctionProto& function : content.model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
  }

  absl::StatusOr<std::vector<Output>> Run() {
    Frame frame{content_.model.opset_import()};
    for (const auto& [name, values] : content_.initializers) {
      if (values.ok()) frame.values[name] = Value::Weight(name, *values, make_weight_);
    }
    for (const auto& [name, x] : request_.inputs) {
      const auto known = request_.known.find(name);
      frame.values[name] = known != request_.known.end() ? Value(x).KnownAs(known->second)
                                                         : importing::Untransposed(x);
    }
    std::vector<Output> results;
    try {
      for (const Value& result : RunNodes(content_.model.graph().node(), request_.outputs, frame))
        results.push_back(result.Plain());
    } catch (const Unavailable&) {
      return absl::UnimplementedError(Refusals());
    } catch (const PastLimit& limit) {
      return Invalid("it is past the limit of ", limit.what);
    } catch (const GraphError& error) {
      return Invalid(ReasonOf(error));
    }
    return results;
  }

 private:
  Value Find(const std::string& name, const Frame& innermost) const {
    for (const Frame* frame = &innermost; frame != nullptr; frame = frame->outer) {
      if (const auto found = frame->values.find(name); found != frame->values.end())
        return found->second;
    }
    if (const auto found = content_.initializers.find(name); found != content_.initializers.end()) {
      Fail("the initializer ", Quoted(name), " cannot be read: ", found->second.status().message());
    }
    for (const onnx::ValueInfoProto& input : content_.model.graph().input()) {
      if (input.name() != name) continue;
      if (!input.type().has_tensor_type())
        Fail("the input ", Quoted(name), " is a sequence, a map or an optional, not a tensor");
      importing::OrFail(DTypeOfOnnx(input.type().tensor_type().elem_type()));
      Fail("it needs the input ", Quoted(name));
    }
    Fail("nothing before it makes the tensor ", Quoted(name));
  }

  Values RunNodes(const Nodes& nodes, const std::vector<std::string>& outputs, Frame& frame) {
    if (frame.depth > kMaxDepth)
      throw PastLimit{absl::StrCat(kMaxDepth, " nested functions and subgraphs")};
    Count(nodes.size() + 1);
    Names used(outputs.begin(), outputs.end());
    std::vector<const onnx::NodeProto*> needed;
    for (const onnx::NodeProto& node : nodes | std::views::reverse) {
      if (std::ranges::none_of(node.output(), [&](const std::string& name) {
            return !name.empty() && used.contains(name) && !frame.values.contains(name);
          }))
        continue;
      needed.push_back(&node);
      AddUses(node, used);
    }
    for (const onnx::NodeProto* node : needed | std::views::reverse) {
      Values results;
      try {
        results = RunNode(*node, used, frame);
      } catch (const GraphError& error) {
        Refuse(*node, ReasonOf(error));
      } catch (const std::out_of_range&) {
        Refuse(*node, "an input that must be a number is empty");
      } catch (const Unavailable&) {
        results.clear();  // Its cause is listed.
      }
      results.resize(node->output_size());
      for (int i = 0; i < node->output_size(); ++i)
        frame.values.try_emplace(node->output(i), results[i]);
      Count(0);
    }
    Values results;
    for (const std::string& name : outputs) {
      if (!results.emplace_back(Find(name, frame))) throw Unavailable();
    }
    return results;
  }

  Values RunNode(const onnx::NodeProto& node, const Names& used, const Frame& frame) {
    const auto function = functions_.find({node.domain(), node.op_type(), node.overload()});
    const importing::Operator* const op =
        IsStandard(node.domain()) ? importing::FindOperator(node.op_type()) : nullptr;
    if (op == nullptr && function == functions_.end()) Fail(WhyNot(node.op_type()));
    Call call = CallOf(node, used, frame);
    const NameScope named(NameFromOnnx(
        node.name().empty() || node.name().size() > kMaxScopeBytes ? node.op_type() : node.name()));
    if (function != functions_.end()) return RunFunction(*function->second, call, frame);
    if (call.version < op->since || call.version > importing::kNewestOperatorSet) {
      Fail("Belfry takes it from the operator sets ", op->since, " to ",
           importing::kNewestOperatorSet, ", not ", call.version);
    }
    Values results = folder_.Import(*op, call);
    call.RequireAllAsked();
    for (size_t i = results.size(); i < call.outputs.size(); ++i) {
      if (call.Wants(i)) Fail("Belfry does not give its output ", i);
    }
    return results;
  }

  Call CallOf(const onnx::NodeProto& node, const Names& used, const Frame& frame) {
    Call call;
    call.file = content_.path;
    call.frees_batch = request_.frees_batch;
    call.run_graph = [this, &frame](const onnx::GraphProto& graph, const Values& inputs) {
      return RunSubgraph(graph, inputs, frame);
    };
    for (const onnx::OperatorSetIdProto& set : frame.sets) {
      if (IsStandard(set.domain())) call.version = set.version();
    }
    for (const std::string& name : node.input()) {
      if (!call.inputs.emplace_back(name.empty() ? Value() : Find(name, frame)) && !name.empty())
        throw Unavailable();
    }
    for (const std::string& name : node.output()) {
      call.outputs.push_back(name);
      call.is_wanted.push_back(!name.empty() && used.contains(name));
    }
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.ref_attr_name().empty()) {
        call.attributes[attribute.name()] = &attribute;
      } else if (frame.arguments != nullptr &&
                 frame.arguments->contains(attribute.ref_attr_name())) {
        if (attribute.type() == onnx::AttributeProto::GRAPH)
          Fail("Belfry passes no graph to a function");
        call.attributes[attribute.name()] = frame.arguments->at(attribute.ref_attr_name());
      }
    }
    return call;
  }

  Values RunFunction(const onnx::FunctionProto& function, Call& call, const Frame& caller) {
    for (const onnx::AttributeProto& usual : function.attribute_proto())
      call.attributes.try_emplace(usual.name(), &usual);
    Frame frame{function.opset_import(), &call.attributes, nullptr, {}, caller.depth + 1};
    // An input that the caller leaves out is absent from the body's nodes too.
    Nodes body = function.node();
    for (int i = 0; i < function.input_size(); ++i) {
      if (call.Has(i)) frame.values[function.input(i)] = call.In(i);
      for (onnx::NodeProto& node : body) {
        if (!call.Has(i)) std::ranges::replace(*node.mutable_input(), function.input(i), "");
      }
    }
    return RunNodes(body, {function.output().begin(), function.output().end()}, frame);
  }

  Values RunSubgraph(const onnx::GraphProto& graph, const Values& inputs, const Frame& outer) {
    if (std::ssize(inputs) != graph.input_size())
      Fail("its graph takes ", graph.input_size(), " inputs, not ", inputs.size());
    Frame frame{outer.sets, outer.arguments, &outer, {}, outer.depth + 1};
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      frame.values[tensor.name()] =
          Value::Constant(importing::OrFail(DecodeOnnxTensor(tensor, content_.path)));
    }
    for (int i = 0; i < graph.input_size(); ++i) {
      if (!inputs[i]) Fail("it lacks the input ", i, " of its graph");
      frame.values[graph.input(i).name()] = inputs[i];
    }
    std::vector<std::string> outputs;
    for (const onnx::ValueInfoProto& port : graph.output()) outputs.push_back(port.name());
    return RunNodes(graph.node(), outputs, frame);
  }

  void Count(int64_t nodes) {
    visited_ += nodes;
    if (std::max<int64_t>(visited_, CurrentGraph().num_nodes() - first_node_) > kMaxNodes)
      throw PastLimit{absl::StrCat(kMaxNodes, " nodes, with loops unrolled")};
  }

  static std::string_view WhyNot(std::string_view op) {
    for (const char* shaped : {"NonZero", "Unique", "Compress", "NonMaxSuppression"}) {
      if (op == shaped)
        return "the shape of its result depends on data, which a static graph cannot express";
    }
    for (const char* part : {"String", "Regex", "Sequence", "Optional"}) {
      if (absl::StrContains(op, part) && op != "ReverseSequence")
        return "Belfry has no strings, sequences or optionals";
    }
    return "Belfry lacks this operator";
  }

  // Without the lines of source that builders put in front.
  static std::string ReasonOf(const GraphError& error) {
    return std::string(absl::StripPrefix(error.what(), CurrentSource().ToString() + ": "));
  }

  void Refuse(const onnx::NodeProto& node, std::string reason) {
    const std::string op = IsStandard(node.domain())
                               ? node.op_type()
                               : absl::StrCat(node.domain(), ".", node.op_type());
    refused_[{op, std::move(reason)}].insert(
        node.name().empty() ? "that makes " + Quoted(node.output(0)) : Quoted(node.name()));
  }

  std::string Refusals() const {
    std::string text = "Belfry cannot run these of its operators:";
    for (const auto& [key, nodes] : refused_) {
      absl::StrAppend(&text, "\n  ", PrintableName(key.first), ", in the node ", *nodes.begin(),
                      nodes.size() > 1 ? absl::StrCat(" and ", nodes.size() - 1, " more") : "",
                      ": ", key.second);
    }
    return text;
  }

  const OnnxModel::Content& content_;
  const OnnxRequest& request_;
  importing::WeightMaker make_weight_;
  std::map<std::array<std::string_view, 3>, const onnx::FunctionProto*> functions_;
  importing::Folder folder_;
  std::map<std::pair<std::string, std::string>, std::set<std::string>>
      refused_;  // Nodes, by operator and reason.
  int first_node_;
  int64_t visited_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Output>> ImportOnnx(const OnnxModel::Content& content,
                                               const OnnxRequest& request) {
  return Importer(content, request).Run();
}

std::string NameFromOnnx(std::string_view name) {
  const std::string printable = PrintableName(name);
  const std::string joined = absl::StrJoin(absl::StrSplit(printable, '/', absl::SkipEmpty()), "/");
  return joined.empty() ? "unnamed" : joined;
}

}  // namespace belfry::internal
