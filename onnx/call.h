// One node of an ONNX graph, as its operator's importer sees it.
#ifndef BELFRY_ONNX_CALL_H_
#define BELFRY_ONNX_CALL_H_

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "belfry/graph/build_state.h"
#include "belfry/onnx/value.h"

namespace belfry::internal::onnx {
class AttributeProto;
class GraphProto;
}  // namespace belfry::internal::onnx

namespace belfry::internal::importing {

// Whatever is wrong with the node, or beyond Belfry, throws GraphError.
class Call {
 public:
  using Attributes = std::map<std::string, const onnx::AttributeProto*, std::less<>>;

  int64_t version = 0;  // Of the operator set.
  Values inputs;
  std::vector<std::string> outputs;
  std::vector<bool> is_wanted;  // By output.
  Attributes attributes;
  std::filesystem::path file;
  // Whether sizes that are 1 in the first place of a new shape stand for the batch.
  bool frees_batch = false;
  // Imports a graph within the node's own.
  std::function<Values(const onnx::GraphProto&, const Values&)> run_graph;

  bool Has(size_t input) const { return input < inputs.size() && inputs[input]; }
  bool Wants(size_t output) const { return output < is_wanted.size() && is_wanted[output]; }
  const Value& In(size_t input) const;
  // Refuses it unless it has from `least` to `most` axes.
  const Value& In(size_t input, int least, int most = kMaxRank) const;
  Output Plain(size_t input) const { return In(input).Plain(); }

  // For inputs that a static graph must know.
  Tensor Known(size_t input) const;
  double KnownNumber(size_t input) const;
  Integers KnownIntegers(size_t input) const;
  Dims Sizes(size_t input) const;
  // What older operator sets had as that attribute. Empty if there is neither.
  Dims SizesOr(size_t input, std::string_view name);
  Integers IntegersOr(size_t input, std::string_view name);

  // An attribute that nothing has asked for is refused, since it may change the result. Whole
  // numbers are within 32 bits.
  bool Has(std::string_view name) const { return attributes.contains(name); }
  void Ignore(std::string_view name) { asked_.emplace(name); }
  int64_t Integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool Flag(std::string_view name, bool fallback = false) { return Integer(name, fallback) != 0; }
  double Number(std::string_view name, double fallback);
  // The first is the fallback.
  std::string Choice(std::string_view name, const std::vector<std::string>& choices);
  std::string Text(std::string_view name);
  std::vector<std::string> Texts(std::string_view name);
  Integers List(std::string_view name);
  // Has `count` numbers, each at least `least`.
  Integers List(std::string_view name, size_t count, int64_t fallback, int64_t least);
  // Of an attribute that is a tensor, a number or a list of numbers.
  Tensor TensorOf(std::string_view name);
  DType DTypeOf(std::string_view name, std::optional<DType> fallback = std::nullopt);
  const onnx::GraphProto& GraphOf(std::string_view name);
  // The attribute "axis" of the first input, counted from the front.
  int Axis(std::optional<int64_t> fallback) {
    return AxisAmong(Integer("axis", fallback), In(0).rank());
  }
  void RequireAllAsked() const;

  static int AxisAmong(int64_t axis, int rank);
  // For each axis, whether it is named.
  static std::vector<bool> Marked(const Integers& axes, int rank);

 private:
  // Null if it is absent. `type` is that of the schema, or 0 for any.
  const onnx::AttributeProto* Find(std::string_view name, int type);

  std::set<std::string, std::less<>> asked_;
};

template <typename T>
T OrFail(absl::StatusOr<T> result) {
  if (!result.ok()) Fail(result.status().message());
  return *std::move(result);
}

// Of a size that the model itself must fix.
int64_t Fixed(const Dim& size, std::string_view what);
// Refuses numbers that no size can be, and so keeps sums of them from overflowing.
Dims Bounded(Dims sizes);

}  // namespace belfry::internal::importing

#endif  // BELFRY_ONNX_CALL_H_
