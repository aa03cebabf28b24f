#include "belfry/data/labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/unicode.h"

namespace belfry::internal {
namespace {

using Names = std::vector<std::string>;

std::optional<double> AsNumber(std::string_view name) {
  double value = 0;
  const bool is_plain = name.find_first_not_of("0123456789.-") == std::string_view::npos;
  return is_plain && absl::SimpleAtod(name, &value) ? std::optional(value) : std::nullopt;
}

bool AreNumbers(const Names& names) {
  return std::ranges::all_of(names,
                             [](const std::string& name) { return AsNumber(name).has_value(); });
}

// Finds a class by its name as it is, else in its normal form, else as a number: "01" is "1".
class ClassIndex {
 public:
  static absl::StatusOr<ClassIndex> Of(const Names& names) {
    ClassIndex index;
    for (int32_t label = 0; label < std::ssize(names); ++label) {
      BELFRY_RETURN_IF_ERROR(index.Add(names[label], label));
    }
    return index;
  }

  absl::Status Add(const std::string& name, int32_t label) {
    BELFRY_ASSIGN_OR_RETURN(const std::string normal, ClassName(name));
    exact_.emplace(name, label);
    normal_.emplace(normal, label);
    if (const std::optional<double> number = AsNumber(name)) numbers_.emplace(*number, label);
    return absl::OkStatus();
  }

  std::optional<int32_t> Find(const std::string& name) const {
    if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
    const auto found = normal_.find(ClassName(name).value_or(name));
    if (found != normal_.end()) return found->second;
    const std::optional<double> number = AsNumber(name);
    return number ? Find(*number) : std::nullopt;
  }

  std::optional<int32_t> Find(double number) const {
    const auto found = numbers_.find(number);
    return found == numbers_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  std::map<std::string, int32_t> exact_;
  std::map<std::string, int32_t> normal_;
  std::map<double, int32_t> numbers_;
};

absl::StatusOr<Names> SortedClasses(Names names) {
  for (std::string& name : names) {
    BELFRY_ASSIGN_OR_RETURN(name, ClassName(name));
  }
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  if (AreNumbers(names)) std::ranges::stable_sort(names, {}, AsNumber);
  return names;
}

// Numbers are labels as they are, unless the model's classes are named after them.
void RenumberNumbers(Labels& labels, const ClassIndex& index, const DataDecisions& decided) {
  const auto is_a_name = [&](int32_t value) { return index.Find(value).has_value(); };
  if (decided.labels_are_numbers || !std::ranges::all_of(labels.values, is_a_name)) return;
  for (int32_t& value : labels.values) value = index.Find(value).value_or(value);
}

// Each name's label, for a model that has learnt plain numbers.
std::optional<std::vector<int32_t>> AsLabels(const Names& names) {
  std::vector<int32_t> labels;
  for (const std::string& name : names) {
    const double number = AsNumber(name).value_or(-1);
    if (number < 0 || number > kMaxLabel || number != std::floor(number)) return std::nullopt;
    labels.push_back(static_cast<int32_t>(number));
  }
  return labels;
}

// Release 1.0.0 numbered the classes of a run's data in the order of their bytes. Its list of them
// says the same, unless it is absent or holds other names for showing.
std::optional<std::vector<int32_t>> ByBytes(const Names& names, const ClassIndex& index,
                                            Names& known) {
  const auto is_known = [&](const std::string& name) { return index.Find(name).has_value(); };
  if (!known.empty() && (known.size() != names.size() || std::ranges::all_of(names, is_known))) {
    return std::nullopt;
  }
  known = names;
  std::ranges::sort(known);
  std::vector<int32_t> labels;
  for (const std::string& name : names)
    labels.push_back(std::ranges::lower_bound(known, name) - known.begin());
  return labels;
}

absl::StatusOr<std::vector<int32_t>> LabelsOfNames(const Names& names, DataContext& context,
                                                   bool may_add) {
  DataDecisions& decided = context.decided();
  Names& known = decided.class_names;
  const bool is_first_look = context.began_without_record() && !decided.pixel_range;
  if (is_first_look && known.empty() && context.use().is_other_data) {
    decided.labels_are_numbers = AreNumbers(names);
  }
  if (decided.labels_are_numbers) {
    if (auto labels = AsLabels(names)) return *std::move(labels);
  } else if (is_first_look && !context.use().is_other_data) {
    BELFRY_ASSIGN_OR_RETURN(const ClassIndex index, ClassIndex::Of(known));
    if (auto labels = ByBytes(names, index, known)) return *std::move(labels);
  }
  if (known.empty() && decided.labels_are_numbers) {
    return Invalid(
        "its classes have names, but the run has learnt labels that are numbers; name each class "
        "by its number");
  }
  BELFRY_ASSIGN_OR_RETURN(const Names sorted, SortedClasses(names));
  if (known.empty()) known = sorted;
  BELFRY_ASSIGN_OR_RETURN(ClassIndex index, ClassIndex::Of(known));
  for (const std::string& name : sorted) {
    if (index.Find(name)) continue;
    if (!may_add)
      return Invalid("it has the class ", Quoted(name), ", which the training pictures lack");
    Log(absl::StrCat("Warning: the class ", Quoted(name), " is new to the run. It gets the label ",
                     known.size(), "."));
    BELFRY_RETURN_IF_ERROR(index.Add(name, std::ssize(known)));
    known.push_back(name);
  }
  std::vector<int32_t> labels;
  for (const std::string& name : names) labels.push_back(index.Find(name).value_or(0));
  return labels;
}

}  // namespace

absl::StatusOr<std::string> ClassName(std::string_view bytes) {
  return NormalName(
      absl::StrReplaceAll(absl::StripTrailingAsciiWhitespace(bytes), {{"\n", " "}, {"\r", " "}}));
}

absl::Status Renumber(Labels& labels, DataContext& context, bool may_add) {
  if (labels.values.empty()) return absl::OkStatus();
  DataDecisions& decided = context.decided();
  if (labels.names.empty()) {
    BELFRY_ASSIGN_OR_RETURN(const ClassIndex index, ClassIndex::Of(decided.class_names));
    RenumberNumbers(labels, index, decided);
    if (decided.class_names.empty()) decided.labels_are_numbers = true;
  } else {
    BELFRY_ASSIGN_OR_RETURN(const auto numbers, LabelsOfNames(labels.names, context, may_add));
    for (int32_t& value : labels.values) value = numbers[value];
  }
  labels.names = decided.class_names;
  return absl::OkStatus();
}

}  // namespace belfry::internal
