#include "belfry/tasks/json_notes.h"

#include <stdexcept>

#include "belfry/base/status.h"
#include "belfry/base/text.h"

namespace belfry::internal {

std::string FormatNote(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

absl::Status ReadNote(std::string_view name, std::string_view text,
                      absl::FunctionRef<void(const Json&)> read) {
  constexpr int kMaxDepth = 16;
  const auto damaged = [&](const std::exception& error) {
    return absl::DataLossError(
        absl::StrCat("the note ", Quoted(name), " is damaged: ", error.what()));
  };
  try {
    read(Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
      RequireOfNote(depth <= kMaxDepth, "it is past the limit of 16 levels");
      return true;
    }));
  } catch (const Json::exception& error) {
    return damaged(error);
  } catch (const std::invalid_argument& error) {
    return damaged(error);
  }
  return absl::OkStatus();
}

void RequireOfNote(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

}  // namespace belfry::internal
