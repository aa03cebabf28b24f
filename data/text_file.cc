#include "belfry/data/text_file.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/data/unicode.h"

namespace belfry::internal {

std::string PlainLines(std::string_view utf8) {
  // Joined files have marks further in, and DOS ends a file with Ctrl-Z.
  return absl::StrReplaceAll(
      absl::StripSuffix(utf8, "\x1a"),
      {{"\xef\xbb\xbf", ""}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}});
}

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path, int64_t max_bytes,
                                         bool* was_plain) {
  BELFRY_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, max_bytes));
  const absl::StatusOr<DecodedText> text = DecodeText(bytes);
  if (!text.ok()) return WithContext(text.status(), path.string());
  if (text->utf8.find('\0') != std::string::npos) {
    return Invalid(path.string(), " is not a text file; if it should be one, save it as UTF-8");
  }
  if (text->had_stray_bytes) {
    Log(absl::StrCat("What is not UTF-8 in ", path.string(), " is read as Windows-1252."));
  }
  if (was_plain != nullptr) *was_plain = text->utf8 == bytes && !bytes.starts_with("\xef\xbb\xbf");
  return PlainLines(text->utf8);
}

}  // namespace belfry::internal
