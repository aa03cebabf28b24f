#include "belfry/base/printable.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace belfry::internal {
namespace {

bool IsObeyed(char32_t code) {
  return (code < 0x20 && code != '\n' && code != '\t') || (code >= 0x7f && code < 0xa0) ||
         (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

// The bytes of the first character, or 0 if it must be spelt out.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return IsObeyed(lead) ? 0 : 1;
  if (length == 1 || length > std::min<size_t>(text.size(), 4)) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr char32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_character =
      code >= kLeastOfLength[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return is_character && !IsObeyed(code) ? length : 0;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) absl::StrAppendFormat(&shown, "\\x%02x", static_cast<uint8_t>(text[0]));
    shown += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

std::string PrintableName(std::string_view name) {
  return absl::StrReplaceAll(Printable(name), {{"\n", "\\n"}, {"\t", "\\t"}});
}

}  // namespace belfry::internal
