#include "belfry/data/text_file.h"

#include <iconv.h>

#include <optional>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

using namespace std::string_view_literals;

// Nothing if `bytes` is not valid in that encoding.
std::optional<std::string> ToUtf8(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text;
  char* in = const_cast<char*>(bytes.data());
  size_t in_left = bytes.size();
  for (bool advanced = true; in_left > 0 && advanced;) {
    char buffer[1 << 14];
    char* out = buffer;
    size_t out_left = sizeof(buffer);
    iconv(converter, &in, &in_left, &out, &out_left);
    text.append(buffer, out);
    advanced = out != buffer;
  }
  iconv_close(converter);
  if (in_left > 0) return std::nullopt;
  return text;
}

std::optional<std::string> Decode(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe\0\0"sv)) return ToUtf8(bytes, "UTF-32LE");
  if (bytes.starts_with("\0\0\xfe\xff"sv)) return ToUtf8(bytes, "UTF-32BE");
  if (bytes.starts_with("\xff\xfe") || bytes.find('\0') == 1) return ToUtf8(bytes, "UTF-16LE");
  if (bytes.starts_with("\xfe\xff") || bytes.starts_with('\0')) return ToUtf8(bytes, "UTF-16BE");
  std::optional<std::string> text = ToUtf8(bytes, "UTF-8");
  return text ? std::move(text) : ToUtf8(bytes, "WINDOWS-1252");
}

}  // namespace

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path, int64_t max_bytes) {
  BELFRY_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, max_bytes));
  const std::optional<std::string> text = Decode(bytes);
  if (!text || text->find('\0') != std::string::npos) {
    return Invalid(path.string(), " is not a text file; if it should be one, save it as UTF-8");
  }
  // Joined files have marks further in, and DOS ends a file with Ctrl-Z.
  return absl::StrReplaceAll(
      absl::StripSuffix(*text, "\x1a"),
      {{"\xef\xbb\xbf", ""}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}});
}

}  // namespace belfry::internal
