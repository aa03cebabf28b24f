// The constant parameters of a node.
#ifndef BELFRY_GRAPH_ATTRS_H_
#define BELFRY_GRAPH_ATTRS_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "belfry/base/tensor.h"

namespace belfry {

using Integers = std::vector<int64_t>;

// In the order of AttrValue's alternatives.
enum class AttrKind { kInteger, kNumber, kText, kIntegers, kTensor };
using AttrValue = std::variant<int64_t, double, std::string, Integers, Tensor>;

// A node has exactly the attributes that its OpDef declares. Asking for another, or for one of
// another kind, is a fault in the op and throws.
class Attrs {
 public:
  using Entry = std::pair<std::string, AttrValue>;

  Attrs() = default;
  Attrs(std::initializer_list<Entry> entries);

  void Set(std::string_view name, AttrValue value);
  const AttrValue* Find(std::string_view name) const;
  const std::vector<Entry>& entries() const { return entries_; }  // Sorted by name.

  int64_t integer(std::string_view name) const { return std::get<int64_t>(At(name)); }
  double number(std::string_view name) const { return std::get<double>(At(name)); }
  const std::string& text(std::string_view name) const { return std::get<std::string>(At(name)); }
  const Integers& integers(std::string_view name) const { return std::get<Integers>(At(name)); }
  const Tensor& tensor(std::string_view name) const { return std::get<Tensor>(At(name)); }

 private:
  const AttrValue& At(std::string_view name) const;

  std::vector<Entry> entries_;
};

}  // namespace belfry

#endif  // BELFRY_GRAPH_ATTRS_H_
