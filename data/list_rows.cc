#include "belfry/data/list_rows.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "belfry/data/folder_listing.h"
#include "belfry/data/unicode.h"
#include "belfry/formats/image.h"
#include "belfry/formats/image_internal.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

// The words of `text`, which starts with a quote. Empty if it does not, or never closes it.
std::vector<std::string> QuotedWords(std::string_view text, char quote) {
  if (!text.starts_with(quote)) return {};
  return ParseCsvRow(absl::StrCat(text, "\n"), {' ', quote}).value_or(CsvRow()).fields;
}

}  // namespace

std::string PathInList(const fs::path& root, std::string_view field) {
  std::string path = absl::StrReplaceAll(field, {{"\\", "/"}});
  std::error_code ignored;
  if (IsAscii(path) || fs::exists(root / path, ignored)) return path;
  // Files from macOS often have their accents apart from their letters.
  for (const NormalForm form : {NormalForm::kDecomposed, NormalForm::kComposed}) {
    std::string other = NormalName(path, form).value_or(path);
    if (fs::exists(root / other, ignored)) return other;
  }
  return path;
}

bool NamesImageFile(const fs::path& root, std::string_view field) {
  const absl::StatusOr<std::string> magic = ReadMagic(root / PathInList(root, field));
  return magic.ok() && (HasImageExtension(field) || StartsLikeImage(*magic));
}

std::optional<ListRow> ListRows::Next() {
  while (!rest_.empty()) {
    const std::string_view line = TrimCell(rest_.substr(0, rest_.find('\n')));
    // Text that was copied from a page may have Markdown's fences around it.
    const bool is_blank =
        line.find_first_not_of(" \t,;|\"") == std::string_view::npos || line.starts_with("```");
    const auto [fields, lines] = is_blank ? CsvRow() : Split(line);
    ListRow row{.line = line_};
    for (const std::string& field : fields) row.fields.emplace_back(TrimCell(field));
    while (!row.fields.empty() && row.fields.back().empty()) row.fields.pop_back();
    const bool is_comment = line.starts_with('#') && !NamesImageFile(root_, row[0]);
    for (int64_t i = 0; i < (is_comment ? 1 : lines); ++i, ++line_) {
      rest_.remove_prefix(rest_.find('\n') + 1);
    }
    if (!is_comment && !row.fields.empty()) return row;
  }
  return std::nullopt;
}

// Many programs do not quote at all, so a quote that is left open is part of the text.
CsvRow ListRows::Split(std::string_view line) const {
  if (dialect_.separator == ' ') return SplitAtSpace(line);
  std::optional<CsvRow> row = ParseCsvRow(rest_, dialect_);
  if (!row || HoldsRows(*row)) row = ParseCsvRow(rest_, {dialect_.separator, /*quote=*/0});
  return row ? *std::move(row) : CsvRow{{std::string(line)}};
}

// Whether what seems to close a quote is in another row.
bool ListRows::HoldsRows(const CsvRow& row) const {
  if (row.lines == 1) return false;
  const std::string ends = {dialect_.separator, '\n'};
  for (const std::string_view field : row.fields) {
    const size_t line_end = field.find('\n');
    if (line_end == std::string_view::npos) continue;
    for (const std::string_view part :
         absl::StrSplit(field.substr(line_end), absl::ByAnyChar(ends))) {
      if (NamesImageFile(root_, TrimCell(part))) return true;
    }
  }
  return false;
}

// A path and a label may both hold spaces, so the path ends with its extension.
CsvRow ListRows::SplitAtSpace(std::string_view line) const {
  if (const auto words = QuotedWords(line, dialect_.quote); !words.empty()) {
    return {{words[0], absl::StrJoin(words.begin() + 1, words.end(), " ")}};
  }
  size_t end = line.find_first_of(" \t");
  while (end != std::string_view::npos && !HasImageExtension(line.substr(0, end))) {
    end = line.find_first_of(" \t", end + 1);
  }
  if (end == std::string_view::npos && !HasImageExtension(line)) end = line.find_last_of(" \t");
  const std::string_view label = TrimCell(line.substr(std::min(end, line.size())));
  const std::vector<std::string> words = QuotedWords(label, dialect_.quote);
  return {{std::string(line.substr(0, end)), words.size() == 1 ? words[0] : std::string(label)}};
}

}  // namespace belfry::internal
