// The gradient of one slice is as large as the whole tensor, and zero outside the slice. Those of
// slices that do not overlap are therefore concatenated, with zeros in the gaps, in place of being
// added. Slices that overlap are dealt to as few such layers as possible, which are then added.
#include "belfry/ops/slice_gradients.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "belfry/graph/graph_data.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal {
namespace {

using Kind = AxisMap::Kind;

// What the positions of slices count, which must agree for them to be merged.
struct Scale {
  int axis = 0;
  bool from_end = false;           // Elements, negative, on an axis whose length a feed decides.
  int64_t equal_parts = 0;         // Or parts of a Split into so many,
  std::vector<int> length_inputs;  // or parts as long as these nodes.

  int64_t parts() const { return length_inputs.empty() ? equal_parts : std::ssize(length_inputs); }
  auto operator<=>(const Scale&) const = default;
};

struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  auto operator<=>(const Interval&) const = default;
};

// The gradients of the slices themselves, in the order of their positions.
using Pieces = std::map<Interval, Output>;

Output InputOf(const Output& term, int index) { return {term.graph(), term.node().inputs[index]}; }

// Nothing unless the term is that of a run of neighbouring elements whose position is known.
std::optional<std::pair<Scale, Interval>> Locate(const Output& term) {
  const Node& node = term.node();
  std::vector<TensorType> types;
  for (const int input : node.inputs) types.push_back(term.graph()->node(input).type);
  const AxisMap map = *AxisMapOf({types, node.attrs}, true);
  const Integers& parameters = node.attrs.integers("parameters");
  Scale scale{map.axis};
  if (map.kind == Kind::kPart) {
    scale.length_inputs.assign(node.inputs.begin() + 2, node.inputs.end());
  } else if (map.kind == Kind::kEqualPart && map.input == kAny) {
    scale.equal_parts = parameters[1];
  } else if ((map.kind != Kind::kEqualPart && map.kind != Kind::kSlice) || map.step != 1 ||
             map.output == kAny || map.output == 0) {
    return std::nullopt;
  }
  if (scale.parts() > 0) return {{scale, {parameters[0], parameters[0] + 1}}};
  scale.from_end = map.input == kAny && parameters[0] < 0;
  const int64_t begin = scale.from_end ? parameters[0] : map.start;
  return {{scale, {begin, begin + map.output}}};
}

Output ZerosBeside(const Output& piece, int axis, const Dim& length) {
  Dims dims = DimsOf(piece);
  dims[axis] = length;
  return Fill(dims, 0, piece.dtype());
}

Output JoinParts(const Scale& scale, const Pieces& pieces, const Output& whole) {
  const Output& any = pieces.begin()->second;
  std::vector<Output> parts(scale.parts());
  for (const auto& [interval, piece] : pieces) parts[interval.begin] = piece;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i]) continue;
    const Output like =
        scale.length_inputs.empty() ? any : Output(any.graph(), scale.length_inputs[i]);
    parts[i] = ZerosBeside(any, scale.axis, DimOf(like, scale.axis));
  }
  return Reshape(Concat(parts, scale.axis), DimsOf(whole));
}

// The pieces must not overlap.
Output JoinLayer(const Scale& scale, const Pieces& pieces, const Output& whole) {
  const int64_t begin = pieces.begin()->first.begin;
  int64_t end = begin;
  std::vector<Output> parts;
  for (const auto& [interval, piece] : pieces) {
    if (interval.begin > end) parts.push_back(ZerosBeside(piece, scale.axis, interval.begin - end));
    parts.push_back(piece);
    end = interval.end;
  }
  const Output joined = parts.size() == 1 ? parts[0] : Concat(parts, scale.axis);
  if (begin == 0 && end == whole.shape()[scale.axis]) return Reshape(joined, DimsOf(whole));
  return SliceGradient(joined, whole, scale.axis, begin,
                       scale.from_end && end == 0 ? kToTheEnd : end);
}

// Each piece goes to the layer that ends first, if it fits there.
std::vector<Pieces> DealToLayers(const Pieces& pieces) {
  std::vector<Pieces> layers;
  std::multimap<int64_t, size_t> by_end;
  for (const auto& [interval, piece] : pieces) {
    const bool fits = !by_end.empty() && by_end.begin()->first <= interval.begin;
    const size_t layer = fits ? by_end.extract(by_end.begin()).mapped() : layers.size();
    if (!fits) layers.emplace_back();
    layers[layer].emplace(interval, piece);
    by_end.emplace(interval.end, layer);
  }
  return layers;
}

}  // namespace

std::vector<Output> MergeSliceGradients(std::span<const Output> terms) {
  std::vector<Output> merged;
  std::map<Scale, std::vector<std::pair<Interval, Output>>> groups;
  for (const Output& term : terms) {
    if (const auto place = Locate(term)) {
      groups[place->first].emplace_back(place->second, term);
    } else {
      merged.push_back(term);
    }
  }
  for (const auto& [scale, members] : groups) {
    if (members.size() == 1) {
      merged.push_back(members[0].second);
      continue;
    }
    Pieces pieces;
    for (const auto& [interval, term] : members) {
      Output& piece = pieces[interval];
      piece = piece ? piece + InputOf(term, 0) : InputOf(term, 0);
    }
    const Output whole = InputOf(members[0].second, 1);
    if (scale.parts() > 0) {
      merged.push_back(JoinParts(scale, pieces, whole));
      continue;
    }
    for (const Pieces& layer : DealToLayers(pieces)) {
      merged.push_back(JoinLayer(scale, layer, whole));
    }
  }
  return merged;
}

}  // namespace belfry::internal
