#include "belfry/trainers/loop/stats_file.h"

#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"
#include "belfry/data/text_file.h"
#include "belfry/data/unicode.h"
#include "belfry/formats/byte_source.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMaxReportedBytes = int64_t{1} << 30;
constexpr int64_t kMaxResumedBytes = int64_t{1} << 32;

std::optional<int64_t> StepOfLine(std::string_view line) {
  constexpr std::string_view kKey = "\"step\":";
  const size_t key = line.find(kKey);
  if (key == std::string_view::npos) return std::nullopt;
  line.remove_prefix(key + kKey.size());
  int64_t step = 0;
  if (!absl::SimpleAtoi(line.substr(0, line.find_first_of(",}")), &step)) return std::nullopt;
  return step;
}

absl::StatusOr<std::vector<std::string>> LinesOf(std::string_view bytes) {
  BELFRY_ASSIGN_OR_RETURN(const DecodedText text, DecodeText(bytes));
  std::vector<std::string> lines = absl::StrSplit(PlainLines(text.utf8), '\n');
  if (!lines.empty() && !lines.back().ends_with('}')) lines.pop_back();
  std::erase_if(lines, [](const std::string& line) {
    return line.empty() || line.find('\0') != std::string::npos;
  });
  return lines;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadStatsLines(const std::filesystem::path& path) {
  BELFRY_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxReportedBytes));
  return InFile(path, LinesOf(bytes));
}

absl::Status DropStatsAfter(int64_t step, const std::filesystem::path& path) {
  const absl::StatusOr<std::string> old = ReadFile(path, kMaxResumedBytes);
  if (!old.ok()) return absl::IsNotFound(old.status()) ? absl::OkStatus() : old.status();
  BELFRY_ASSIGN_OR_RETURN(const std::vector<std::string> lines, InFile(path, LinesOf(*old)));
  std::string kept;
  for (const std::string& line : lines) {
    if (StepOfLine(line).value_or(0) <= step) absl::StrAppend(&kept, line, "\n");
  }
  return kept == *old ? absl::OkStatus() : WriteFileDurably(path, kept);
}

}  // namespace belfry::internal
