#include "belfry/data/list_file.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/text_file.h"
#include "belfry/formats/image.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxBytes = int64_t{1} << 30;
constexpr size_t kMaxLinesBeforeData = 1000;
constexpr size_t kMaxFirstLineBytes = 1 << 16;
constexpr char kNoSeparator = '\n';
constexpr char kSeparators[] = {'\t', ';', ',', '|', ' ', kNoSeparator};

constexpr std::string_view kLabelHeaders[] = {"label",    "labels", "class",
                                              "category", "target", "y"};
constexpr std::string_view kCounterHeaders[] = {"", "id", "index", "unnamed: 0"};
constexpr std::string_view kPlaceholders[] = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"};

using Fields = std::vector<std::string>;

struct Line {
  int64_t number;
  std::string_view text;
};

struct Layout {
  size_t first_line = 0;
  char separator = kNoSeparator;
  size_t path_column = 0;
};

bool IsOneOf(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::any_of(
      words, [word](std::string_view other) { return absl::EqualsIgnoreCase(word, other); });
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  do {
    text = absl::StripAsciiWhitespace(text);
  } while (absl::ConsumePrefix(&text, kNoBreakSpace) || absl::ConsumeSuffix(&text, kNoBreakSpace));
  return text;
}

// Takes a field in quotes, within which a quote is doubled, from the front of `rest`.
std::optional<std::string> ConsumeQuoted(std::string_view& rest, char separator) {
  const size_t open = rest.find_first_not_of(' ');
  if (open == std::string_view::npos || (rest[open] != '"' && rest[open] != '\'')) return {};
  std::string field;
  for (size_t at = open + 1; at < rest.size(); field += rest[at++]) {
    if (rest[at] != rest[open]) continue;
    ++at;
    if (rest.substr(at).starts_with(rest[open])) continue;
    const size_t end = std::min(rest.find(separator, at), rest.size());
    if (!Trim(rest.substr(at, end - at)).empty()) break;
    rest.remove_prefix(end);
    return field;
  }
  return {};
}

// A path and a label may both hold spaces, so the path ends with its extension.
Fields SplitAtSpace(std::string_view line) {
  std::string_view rest = Trim(line);
  std::optional<std::string> path = ConsumeQuoted(rest, ' ');
  if (!path) {
    size_t end = rest.find_first_of(" \t");
    while (end != std::string_view::npos && !HasImageExtension(rest.substr(0, end))) {
      end = rest.find_first_of(" \t", end + 1);
    }
    if (end == std::string_view::npos && !HasImageExtension(rest)) end = rest.find_last_of(" \t");
    path = Trim(rest.substr(0, end));
    rest.remove_prefix(std::min(end, rest.size()));
  }
  return {*path, ConsumeQuoted(rest, kNoSeparator).value_or(std::string(Trim(rest)))};
}

// Without the empty ones at the end.
Fields SplitFields(std::string_view rest, char separator) {
  Fields fields;
  if (separator == ' ') {
    fields = SplitAtSpace(rest);
  } else {
    do {
      const std::optional<std::string> quoted = ConsumeQuoted(rest, separator);
      const size_t end = std::min(rest.find(separator), rest.size());
      fields.emplace_back(Trim(quoted ? *quoted : rest.substr(0, end)));
      rest.remove_prefix(end);
    } while (absl::ConsumePrefix(&rest, {&separator, 1}));
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  return fields;
}

std::string_view FieldAt(const Fields& fields, size_t column) {
  return column < fields.size() ? fields[column] : std::string_view();
}

std::string WithForwardSlashes(std::string_view path) {
  return absl::StrReplaceAll(path, {{"\\", "/"}});
}

bool IsImageFile(const fs::path& root, std::string_view field) {
  const absl::StatusOr<std::string> magic = ReadMagic(root / WithForwardSlashes(field));
  return magic.ok() && (HasImageExtension(field) || StartsLikeImage(*magic));
}

// The first `most`, without blank lines, empty rows of a spreadsheet, and comments.
std::vector<Line> SplitLines(std::string_view text, const fs::path& root, size_t most = SIZE_MAX) {
  std::vector<Line> lines;
  int64_t number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (lines.size() == most) break;
    ++number;
    const std::string_view trimmed = Trim(line);
    if (trimmed.find_first_not_of(" \t,;|\"") == std::string_view::npos) continue;
    const auto names_a_file = [&](char separator) {
      return IsImageFile(root, FieldAt(SplitFields(line, separator), 0));
    };
    if (trimmed.starts_with('#') && std::ranges::none_of(kSeparators, names_a_file)) continue;
    lines.push_back({number, line});
  }
  return lines;
}

// A file that exists is better evidence than an extension, which is all that a missing one has.
std::optional<Layout> FindLayout(const std::vector<Line>& lines, const fs::path& root) {
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].text.size() > kMaxFirstLineBytes) break;
    std::optional<Layout> best;
    size_t best_score = 0;
    for (const char separator : kSeparators) {
      const Fields fields = SplitFields(lines[i].text, separator);
      for (size_t column = 0; column < fields.size(); ++column) {
        const size_t score = IsImageFile(root, fields[column])   ? 4
                             : HasImageExtension(fields[column]) ? 2
                                                                 : 0;
        if (score == 0) continue;
        // A separator that the line does not hold may still come in a later one.
        const size_t total = score + (fields.size() > 1 ? 1 : 0);
        if (total > best_score) {
          best_score = total;
          best = {i, separator, column};
        }
      }
    }
    if (best) return best;
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<size_t>> FindLabelColumn(const Fields& header, const Fields& row,
                                                      size_t path_column) {
  std::vector<size_t> candidates;
  const bool has_header = !FieldAt(header, path_column).empty() && header.size() >= row.size();
  for (size_t column = 0; column < std::max(row.size(), header.size()); ++column) {
    if (column == path_column) continue;
    if (has_header && IsOneOf(header[column], kLabelHeaders)) return column;
    if (has_header && IsOneOf(header[column], kCounterHeaders)) continue;
    if (has_header || !FieldAt(row, column).empty()) candidates.push_back(column);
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
void WarnOfSimilarNames(const fs::path& path, const std::vector<std::string>& names) {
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
class Labels {
 public:
  absl::Status Add(std::string_view text) {
    if (IsOneOf(text, kPlaceholders)) return Invalid("its label is missing");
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
      labels_.push_back(names_.try_emplace(std::string(text), names_.size()).first->second);
      return absl::OkStatus();
    }
    const std::optional<int32_t> label = ParseNumber(text);
    if (!label) {
      return Invalid("the label ", Quoted(text), " is not a plain whole number from 0 to ",
                     kMaxLabel);
    }
    labels_.push_back(*label);
    return absl::OkStatus();
  }

  void MoveInto(ImageFiles& files) && {
    std::vector<int32_t> sorted_place(names_.size());
    for (const auto& [name, order_met] : names_) {
      sorted_place[order_met] = std::ssize(files.class_names);
      files.class_names.push_back(name);
    }
    if (!are_numbers_) {
      for (int32_t& label : labels_) label = sorted_place[label];
    }
    files.labels = std::move(labels_);
  }

 private:
  std::string first_;
  bool are_numbers_ = true;
  std::vector<int32_t> labels_;
  std::map<std::string, int32_t> names_;
};

}  // namespace

absl::StatusOr<ImageFiles> ReadListFile(const fs::path& path, bool with_labels) {
  BELFRY_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxBytes));
  ImageFiles files{.root = path.parent_path()};
  const std::optional<Layout> layout =
      FindLayout(SplitLines(text, files.root, kMaxLinesBeforeData), files.root);
  if (!layout) {
    return Invalid(path.string(),
                   " is no IDX, CIFAR, npy or npz file, and no list of pictures either: a list has "
                   "lines such as \"cats/1.jpg,cat\", from within its first 1,000 lines");
  }
  const std::vector<Line> lines = SplitLines(text, files.root);
  const auto [first, separator, path_column] = *layout;
  const auto at = [&](const Line& line) { return absl::StrCat(path.string(), ":", line.number); };
  const Fields header = first > 0 ? SplitFields(lines[first - 1].text, separator) : Fields();
  const Fields first_row = SplitFields(lines[first].text, separator);
  std::optional<size_t> label_column;
  if (with_labels) {
    const auto found = FindLabelColumn(header, first_row, path_column);
    if (!found.ok()) return WithContext(found.status(), at(lines[first]));
    label_column = *found;
  }

  const size_t columns = std::max(first_row.size(), header.size());
  Labels labels;
  for (const Line& line : std::span(lines).subspan(first)) {
    const Fields fields = SplitFields(line.text, separator);
    if (fields == header) continue;  // Files that were joined.
    const std::string_view name = FieldAt(fields, path_column);
    const bool path_is_usual = HasImageExtension(first_row[path_column]);
    if (name.empty() ||
        (path_is_usual && !HasImageExtension(name) && !IsImageFile(files.root, name))) {
      return Invalid(at(line), ": ", Quoted(name.substr(0, 200)),
                     " is not the path of a picture; each line needs the columns of line ",
                     lines[first].number);
    }
    if (with_labels && fields.size() > columns) {
      return Invalid(at(line), ": it has more columns than line ", lines[first].number);
    }
    files.paths.push_back(WithForwardSlashes(name));
    if (!label_column) continue;
    const absl::Status added = labels.Add(FieldAt(fields, *label_column));
    if (!added.ok()) return WithContext(added, at(line));
  }
  std::move(labels).MoveInto(files);
  WarnOfSimilarNames(path, files.class_names);
  return files;
}

}  // namespace belfry::internal
