#include "belfry/ops/einsum.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::Fail;
using internal::Quoted;

// The labels of the axes that "..." stands for, which are aligned at its end.
constexpr std::string_view kUnnamed = "76543210";
static_assert(kUnnamed.size() == kMaxRank);

// A tensor with a label for each axis.
struct Term {
  Output x;
  std::string labels;

  Dims DimsFor(std::string_view wanted) const {
    Dims dims;
    for (const char label : wanted) dims.push_back(DimOf(x, static_cast<int>(labels.find(label))));
    return dims;
  }
  // `wanted` has each of its labels.
  Output InOrder(std::string_view wanted) const {
    std::vector<int> order;
    for (const char label : wanted) order.push_back(static_cast<int>(labels.find(label)));
    return wanted == labels ? x : Transpose(x, order);
  }
};

std::string Filtered(std::string labels, std::string_view others, bool among) {
  std::erase_if(labels, [&](char label) { return (others.find(label) != others.npos) != among; });
  return labels;
}
std::string Among(std::string labels, std::string_view others) {
  return Filtered(std::move(labels), others, true);
}
std::string Without(std::string labels, std::string_view others) {
  return Filtered(std::move(labels), others, false);
}

class Equation {
 public:
  Equation(std::string_view text, const std::vector<Output>& operands) : text_(text) {
    const std::vector<std::string> sides =
        absl::StrSplit(absl::StrReplaceAll(text, {{" ", ""}}), "->");
    const std::vector<std::string> parts = absl::StrSplit(sides[0], ',');
    if (sides.size() > 2) Refuse("has two arrows");
    if (parts.size() != operands.size())
      Refuse("has ", parts.size(), " operands, but is given ", operands.size());
    std::string all;
    for (size_t i = 0; i < parts.size(); ++i) {
      const int unnamed = operands[i].rank() - std::ssize(Without(parts[i], "."));
      terms.push_back({operands[i], Labels(parts[i], std::max(unnamed, 0))});
      if (std::ssize(terms.back().labels) != operands[i].rank())
        Refuse("names the axes of ", operands[i].shape(), " as ", Quoted(parts[i]));
      all += terms.back().labels;
    }
    const int unnamed = static_cast<int>(Among(std::string(kUnnamed), all).size());
    result = Labels(sides.size() == 2 ? sides[1] : "..." + LettersOnceIn(all), unnamed);
    if (!Without(result, all).empty())
      Refuse("has ", Quoted(Without(result, all)), " in its result, but in no operand");
    for (const char label : result) {
      if (std::ranges::count(result, label) > 1) Refuse("repeats a letter in its result");
    }
    DropBroadcastAxes();
  }

  std::vector<Term> terms;
  std::string result;

 private:
  template <typename... Pieces>
  [[noreturn]] void Refuse(const Pieces&... pieces) const {
    Fail("the equation ", Quoted(text_), " ", pieces...);
  }

  static std::string LettersOnceIn(const std::string& all) {
    std::string once = Without(all, kUnnamed);
    std::erase_if(once, [&](char label) { return std::ranges::count(all, label) > 1; });
    std::ranges::sort(once);
    return once;
  }

  std::string Labels(std::string part, int unnamed) const {
    const size_t dots = part.find("...");
    if (dots != part.npos) part.erase(dots, 3);
    if (!std::ranges::all_of(part, absl::ascii_isalpha))
      Refuse("may have only letters and one \"...\" for each tensor");
    return dots == part.npos ? part : part.insert(dots, kUnnamed.substr(kMaxRank - unnamed));
  }

  void DropBroadcastAxes() {
    std::map<char, int64_t> sizes;  // Other than 1.
    for (const auto& [x, labels] : terms) {
      for (int axis = 0; axis < x.rank(); ++axis) {
        if (x.shape()[axis] == 1) continue;
        int64_t& size = sizes.try_emplace(labels[axis], kAny).first->second;
        if (!DimsAgree(size, x.shape()[axis])) {
          Refuse("gives ", absl::ascii_isalpha(labels[axis]) ? labels.substr(axis, 1) : "...",
                 " the sizes ", size, " and ", x.shape()[axis]);
        }
        size = std::max(size, x.shape()[axis]);
      }
    }
    for (auto& [x, labels] : terms) {
      for (int axis = x.rank() - 1; axis >= 0; --axis) {
        if (x.shape()[axis] != 1 || !sizes.contains(labels[axis])) continue;
        x = Squeeze(x, axis);
        labels.erase(axis, 1);
      }
    }
  }

  std::string_view text_;
};

Output PositionsAlong(const Output& x, int axis) {
  Dims dims(x.rank() - axis, 1);
  dims[0] = DimOf(x, axis);
  return Reshape(Range(dims[0]), dims);
}

// Takes the diagonal of each repeated label, and sums over those that are not needed.
Term Reduced(Term term, std::string_view needed) {
  auto& [x, labels] = term;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const int first = static_cast<int>(labels.find(labels[axis]));
    if (first < axis) {
      const Output rows = PositionsAlong(x, first);
      x = Select(Equal(rows, PositionsAlong(x, axis)), x, 0);
    } else if (needed.find(labels[axis]) != needed.npos) {
      continue;
    }
    x = Sum(x, {axis});
    labels.erase(axis, 1);
  }
  return term;
}

// As [batch..., rows, columns].
Output AsMatrices(const Term& term, const std::string& batch, const std::string& rows,
                  const std::string& columns) {
  Dims dims = term.DimsFor(batch);
  dims.push_back(internal::ProductOf(term.DimsFor(rows), 0, rows.size()));
  dims.push_back(internal::ProductOf(term.DimsFor(columns), 0, columns.size()));
  return Reshape(term.InOrder(batch + rows + columns), dims);
}

Term Multiplied(const Term& a, const Term& b, std::string_view needed) {
  const std::string shared = Among(a.labels, b.labels);
  const std::string batch = Among(shared, needed);
  const std::string summed = Without(shared, needed);
  const std::string rows = Without(a.labels, shared);
  const std::string columns = Without(b.labels, shared);
  const Output left = AsMatrices(a, batch, rows, summed);
  const bool transposes = !summed.empty() && b.labels == batch + columns + summed;
  const Output right =
      transposes ? AsMatrices(b, batch, columns, summed) : AsMatrices(b, batch, summed, columns);
  const Output product = summed.empty() ? left * right : MatMul(left, right, {false, transposes});
  Dims dims = a.DimsFor(batch + rows);
  for (const Dim& dim : b.DimsFor(columns)) dims.push_back(dim);
  return {Reshape(product, dims), batch + rows + columns};
}

}  // namespace

Output Einsum(std::string_view equation, const std::vector<Output>& operands, Location location) {
  const CallSite site(location);
  const Equation parsed(equation, operands);
  const auto needed_from = [&](size_t first) {
    std::string needed = parsed.result;
    for (size_t i = first; i < parsed.terms.size(); ++i) needed += parsed.terms[i].labels;
    return needed;
  };
  Term product = Reduced(parsed.terms[0], needed_from(1));
  for (size_t i = 1; i < parsed.terms.size(); ++i) {
    const std::string needed = needed_from(i + 1);
    product = Multiplied(product, Reduced(parsed.terms[i], needed + product.labels), needed);
  }
  return product.InOrder(parsed.result);
}

}  // namespace belfry
