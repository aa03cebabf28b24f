#include "belfry/data/csv_row.h"

#include <arrow/csv/parser.h>
#include <arrow/util/config.h>
#include <re2/re2.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "belfry/backends/library.h"

namespace belfry::internal {
namespace {

using arrow::csv::BlockParser;

// Arrow has no C functions, so these are BlockParser's members by their symbols, with `this` first.
// A symbol spells out its parameters: a release that changes them fails to load.
struct Arrow : Library {
  Arrow() : Library("libarrow.so." ARROW_SO_VERSION, "") {}

  template <typename Function>
  Function* Import(const char* symbol) {
    return reinterpret_cast<Function*>(Find(symbol));
  }

  using MemoryPool = arrow::MemoryPool*();
  using Construct = void(void*, arrow::MemoryPool*, arrow::csv::ParseOptions, int32_t columns,
                         int64_t first_row, int32_t max_rows);
  using Destroy = void(void*);
  using Parse = arrow::Status(void*, std::string_view, uint32_t* used_bytes);
  using Batch = const arrow::csv::detail::DataBatch&(const void*);

  MemoryPool* memory_pool = Import<MemoryPool>("_ZN5arrow18system_memory_poolEv");
  Construct* construct =
      Import<Construct>("_ZN5arrow3csv11BlockParserC1EPNS_10MemoryPoolENS0_12ParseOptionsEili");
  Destroy* destroy = Import<Destroy>("_ZN5arrow3csv11BlockParserD1Ev");
  Parse* parse = Import<Parse>(
      "_ZN5arrow3csv11BlockParser5ParseESt17basic_string_viewIcSt11char_traitsIcEEPj");
  Batch* batch = Import<Batch>("_ZNK5arrow3csv11BlockParser12parsed_batchEv");
};

struct Parsed {
  CsvRow row;
  bool has_space_before_quote = false;
};

// A parser keeps to the number of columns that it meets first, so each row gets its own.
std::optional<Parsed> ParseWithin(std::string_view text, CsvDialect dialect) {
  const auto& api = Loaded<Arrow>();
  alignas(BlockParser) std::byte storage[sizeof(BlockParser)];
  api.construct(storage, api.memory_pool(),
                {.delimiter = dialect.separator,
                 .quoting = dialect.quote != 0,
                 .quote_char = dialect.quote,
                 .newlines_in_values = true,
                 .ignore_empty_lines = false},
                /*columns=*/-1, /*first_row=*/-1, /*max_rows=*/1);
  const std::unique_ptr<void, Arrow::Destroy*> parser(storage, api.destroy);
  uint32_t used = 0;
  if (!api.parse(parser.get(), text, &used).ok() || used == 0) return std::nullopt;
  Parsed parsed{.row = {.lines = std::ranges::count(text.substr(0, used), '\n')}};
  std::ignore =
      api.batch(parser.get()).VisitLastRow([&](const uint8_t* data, uint32_t size, bool quoted) {
        const std::string& field = parsed.row.fields.emplace_back(data, data + size);
        const size_t first = field.find_first_not_of(' ');
        parsed.has_space_before_quote |=
            !quoted && first != std::string::npos && field[first] == dialect.quote;
        return arrow::Status::OK();
      });
  return parsed;
}

// Arrow takes a quote only as a field's very first byte.
std::string WithoutSpacesBeforeQuotes(std::string_view text, CsvDialect dialect) {
  static const LazyRE2 kSpaces = {R"((^|[\t,;|]) +(["']))", RE2::Latin1};
  std::string tight(text);
  if (dialect.separator != ' ') RE2::GlobalReplace(&tight, *kSpaces, R"(\1\2)");
  return tight;
}

}  // namespace

std::string_view TrimCell(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  do {
    text = absl::StripAsciiWhitespace(text);
  } while (absl::ConsumePrefix(&text, kNoBreakSpace) || absl::ConsumeSuffix(&text, kNoBreakSpace));
  return text;
}

absl::Status LoadCsvParser() { return Load<Arrow>().status(); }

std::optional<CsvRow> ParseCsvRow(std::string_view text, CsvDialect dialect) {
  text = text.substr(0, kMaxRowBytes);
  // The parser allocates as much as it is shown, so that starts at one line and doubles.
  for (size_t size = std::min(text.find('\n'), text.size()) + 1;; size *= 2) {
    const std::string_view shown = text.substr(0, size);
    std::optional<Parsed> parsed = ParseWithin(shown, dialect);
    if (parsed && parsed->has_space_before_quote) {
      parsed = ParseWithin(WithoutSpacesBeforeQuotes(shown, dialect), dialect);
    }
    if (parsed) return std::move(parsed->row);
    if (size >= text.size()) return std::nullopt;
  }
}

}  // namespace belfry::internal
