// Small text helpers for messages and logs.
#ifndef BELFRY_BASE_TEXT_H_
#define BELFRY_BASE_TEXT_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace belfry::internal {

// `text` in double quotes, with quotes and control characters escaped.
std::string Quoted(std::string_view text);

// The candidate with the least edit distance to `word`; empty if there are none.
std::string Nearest(std::string_view word, std::span<const std::string> candidates);

// Left-aligned columns, one line a row.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace belfry::internal

#endif  // BELFRY_BASE_TEXT_H_
