#include "belfry/data/list_file.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/list_rows.h"
#include "belfry/data/splits.h"
#include "belfry/data/text_file.h"
#include "belfry/data/unicode.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxBytes = int64_t{1} << 30;
constexpr int64_t kMaxRowsBeforeData = 1000;
constexpr size_t kMaxColumns = 10'000;
constexpr char kNoSeparator = '\0';
constexpr char kSeparators[] = {'\t', ';', ',', '|', ' ', kNoSeparator};

constexpr std::string_view kSplitHeaders[] = {"split", "set", "subset", "partition"};
constexpr std::string_view kLabelHeaders[] = {"label",    "labels", "class",
                                              "category", "target", "y"};
constexpr std::string_view kCounterHeaders[] = {"", "id", "index", "unnamed: 0"};
constexpr std::string_view kPlaceholders[] = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"};

struct Layout {
  ListRows rest;  // After `first`.
  ListRow header;
  ListRow first;
  size_t path_column = 0;
  int score = 0;
};

bool NamesLabelColumn(const ListRow& row) {
  return row.fields.size() > 1 && std::ranges::any_of(row.fields, [](const std::string& field) {
           return IsAmongWords(field, kLabelHeaders);
         });
}

// At the first row that names a picture, unless that starts after `last_line`. A file that exists
// is better evidence than an extension, which is all that a missing one has.
std::optional<Layout> FirstPicture(ListRows rows, const fs::path& root, int64_t last_line) {
  ListRow above;
  for (int64_t count = 0; count < kMaxRowsBeforeData; ++count) {
    std::optional<ListRow> row = rows.Next();
    if (!row || row->line > last_line || row->fields.size() > kMaxColumns) break;
    size_t best_column = 0;
    int best = 0;
    for (size_t column = 0; column < row->fields.size(); ++column) {
      const std::string_view field = (*row)[column];
      const int score = NamesImageFile(root, field) ? 4 : HasImageExtension(field) ? 2 : 0;
      if (score > best) std::tie(best, best_column) = std::pair(score, column);
    }
    // A separator that the row does not hold may still come in a later one.
    if (best > 0) return Layout{rows, above, *row, best_column, best + (row->fields.size() > 1)};
    // A row of units or notes may lie between the header and the data.
    const bool is_under_header = NamesLabelColumn(above) && !NamesLabelColumn(*row) &&
                                 row->fields.size() <= above.fields.size();
    if (!is_under_header) above = *std::move(row);
  }
  return std::nullopt;
}

std::optional<Layout> FindLayout(std::string_view text, const fs::path& root) {
  std::optional<Layout> best;
  for (const char quote : {'"', '\''}) {
    for (const char separator : kSeparators) {
      std::optional<Layout> found =
          FirstPicture({text, root, {separator, quote}}, root, best ? best->first.line : INT64_MAX);
      if (found && (!best || found->first.line < best->first.line || found->score > best->score)) {
        best = std::move(found);
      }
    }
  }
  return best;
}

bool HasHeader(const Layout& layout) {
  return !layout.header[layout.path_column].empty() &&
         layout.header.fields.size() >= layout.first.fields.size();
}

std::optional<size_t> FindSplitColumn(const Layout& layout) {
  for (size_t column = 0; HasHeader(layout) && column < layout.header.fields.size(); ++column) {
    if (IsAmongWords(layout.header[column], kSplitHeaders) && IsSplitName(layout.first[column])) {
      return column;
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<size_t>> FindLabelColumn(const Layout& layout) {
  const ListRow& header = layout.header;
  const bool has_header = HasHeader(layout);
  const std::optional<size_t> split_column = FindSplitColumn(layout);
  std::vector<size_t> candidates;
  for (size_t column = 0; column < std::max(layout.first.fields.size(), header.fields.size());
       ++column) {
    if (column == layout.path_column || column == split_column) continue;
    if (has_header && IsAmongWords(header[column], kLabelHeaders)) return column;
    if (has_header && IsAmongWords(header[column], kCounterHeaders)) continue;
    if (has_header || !layout.first[column].empty()) candidates.push_back(column);
  }
  if (candidates.size() > 1) {
    return Invalid(
        "there are several columns beside the path; add a header that names one \"label\"");
  }
  if (candidates.empty()) return std::nullopt;
  return candidates[0];
}

bool LooksLikeNumber(std::string_view text) {
  double value = 0;
  return text.find_first_not_of("0123456789+-., \t") == std::string_view::npos ||
         (text.find_first_not_of("0123456789+-.eE") == std::string_view::npos &&
          absl::SimpleAtod(text, &value));
}

// Programs write 3 as "3.0", "3,0" or "3.00e+00" too. "3,000" and "3.000" could be thousands.
std::optional<int32_t> ParseNumber(std::string_view text) {
  const size_t point = text.find_first_of(".,");
  double value = -1;
  if ((point != std::string_view::npos && point + 4 == text.size()) ||
      !absl::SimpleAtod(absl::StrReplaceAll(text, {{",", "."}}), &value) || value < 0 ||
      value > kMaxLabel || value != std::floor(value)) {
    return std::nullopt;
  }
  return static_cast<int32_t>(value);
}

// They stay apart, because some are meant to: letters may be classes in both cases.
void WarnOfSimilarNames(const fs::path& path, std::vector<std::string> names) {
  std::ranges::sort(names);
  std::map<std::string, std::string_view> by_letters;
  for (const std::string& name : names) {
    std::string letters = absl::AsciiStrToLower(name);
    std::erase_if(letters, [](char c) { return absl::ascii_ispunct(c) || absl::ascii_isspace(c); });
    const auto [other, is_new] = by_letters.emplace(letters, name);
    if (is_new || letters.size() < 2) continue;
    Log(absl::StrCat("Warning: ", path.string(), " has the labels ", Quoted(other->second), " and ",
                     Quoted(name), ", which count as two classes."));
    return;
  }
}

// Collects the labels of a file, which are all numbers or all names.
class LabelColumn {
 public:
  absl::Status Add(std::string_view text) {
    if (IsAmongWords(text, kPlaceholders)) return Invalid("its label is missing");
    const bool is_number = LooksLikeNumber(text);
    if (first_.empty()) {
      first_ = text;
      are_numbers_ = is_number;
    }
    if (is_number != are_numbers_) {
      return Invalid("the label ", Quoted(text), " does not go with the first one, ",
                     Quoted(first_), "; make them all numbers or all names");
    }
    if (!is_number) {
      const auto [entry, is_new] = met_.try_emplace(std::string(text), met_.size());
      if (is_new) labels_.names.emplace_back(text);
      labels_.values.push_back(entry->second);
      return absl::OkStatus();
    }
    const std::optional<int32_t> label = ParseNumber(text);
    if (!label) {
      return Invalid("the label ", Quoted(text), " is not a plain whole number from 0 to ",
                     kMaxLabel);
    }
    labels_.values.push_back(*label);
    return absl::OkStatus();
  }

  Labels Take() && { return std::move(labels_); }

 private:
  std::string first_;
  bool are_numbers_ = true;
  Labels labels_;
  std::map<std::string, int32_t> met_;
};

}  // namespace

absl::StatusOr<ImageList> ReadListFile(const fs::path& path, bool with_labels) {
  BELFRY_ASSIGN_OR_RETURN(std::string text, ReadTextFile(path, kMaxBytes));
  text += '\n';
  BELFRY_RETURN_IF_ERROR(LoadCsvParser());
  ImageList list{.files = {.root = path.parent_path()}};
  const fs::path& root = list.files.root;
  std::optional<Layout> layout = FindLayout(text, root);
  if (!layout) {
    return Invalid(path.string(),
                   " is no IDX, CIFAR, npy or npz file, and no list of pictures either: a list has "
                   "lines such as \"cats/1.jpg,cat\", from within its first 1,000 lines");
  }
  const ListRow& first = layout->first;
  const auto at = [&](const ListRow& row) { return absl::StrCat(path.string(), ":", row.line); };
  const std::optional<size_t> split_column = FindSplitColumn(*layout);
  std::optional<size_t> label_column;
  if (with_labels) {
    const auto found = FindLabelColumn(*layout);
    if (!found.ok()) return WithContext(found.status(), at(first));
    label_column = *found;
  }

  const size_t columns = std::max(first.fields.size(), layout->header.fields.size());
  const bool path_is_usual = HasImageExtension(first[layout->path_column]);
  LabelColumn labels;
  for (std::optional<ListRow> row = first; row; row = layout->rest.Next()) {
    if (row->fields == layout->header.fields) continue;  // Files that were joined.
    if ((*row)[0].size() >= kMaxRowBytes)
      return Invalid(at(*row), ": it is past the limit of 1 MiB");
    const std::string_view name = (*row)[layout->path_column];
    if (name.empty() ||
        (path_is_usual && !HasImageExtension(name) && !NamesImageFile(root, name))) {
      return Invalid(at(*row), ": ", Quoted(name.substr(0, 200)),
                     " is not the path of a picture; each line needs the columns of line ",
                     first.line);
    }
    if (with_labels && row->fields.size() > columns) {
      return Invalid(at(*row), ": it has more columns than line ", first.line);
    }
    list.files.paths.push_back(PathInList(root, name));
    if (split_column &&
        !IsSplitName(list.splits.emplace_back(absl::AsciiStrToLower((*row)[*split_column])))) {
      return Invalid(at(*row), ": its split is ", Quoted(list.splits.back().substr(0, 200)),
                     ", not train, val or test");
    }
    if (!label_column) continue;
    BELFRY_ASSIGN_OR_RETURN(const std::string label, NormalName((*row)[*label_column]));
    const absl::Status added = labels.Add(label);
    if (!added.ok()) return WithContext(added, at(*row));
  }
  list.files.labels = std::move(labels).Take();
  WarnOfSimilarNames(path, list.files.labels.names);
  return list;
}

}  // namespace belfry::internal
