#include "belfry/tasks/printed_scores.h"

#include "absl/strings/str_join.h"
#include "belfry/base/printable.h"
#include "belfry/base/text.h"
#include "belfry/reports/json_text.h"
#include "belfry/tasks/output.h"

namespace belfry::internal {

absl::Status PrintScores(const Scores& scores, std::optional<int64_t> step) {
  std::vector<std::vector<std::string>> rows;
  std::vector<std::string> members;
  if (step) {
    rows.push_back({"step", absl::StrCat(*step)});
    members.push_back(absl::StrCat("\"step\": ", *step));
  }
  std::string details;
  for (const auto& [name, value] : scores) {
    std::string& json = members.emplace_back(JsonText(name) + ": ");
    if (const double* const number = std::get_if<double>(&value)) {
      rows.push_back({PrintableName(name), absl::StrCat(*number)});
      json += JsonNumber(*number);
    } else if (const ScoreDetail* const detail = std::get_if<ScoreDetail>(&value)) {
      if (!detail->text.empty()) absl::StrAppend(&details, Printable(detail->text), "\n\n");
      json += detail->json;
    } else {
      json += JsonText(std::get<std::string>(value));
    }
  }
  return PrintResult(
      absl::StrCat(details, FormatTable(rows), "\n{", absl::StrJoin(members, ", "), "}\n"));
}

}  // namespace belfry::internal
