#include "belfry/tasks/class_names.h"

#include "belfry/base/status.h"
#include "belfry/tasks/json_notes.h"

namespace belfry::internal {
namespace {

constexpr char kNote[] = "class_names";

}  // namespace

void NoteClassNames(const std::vector<std::string>& names, TaskNotes& notes) {
  if (!names.empty()) notes[kNote] = FormatNote(names);
}

absl::StatusOr<std::vector<std::string>> ClassNamesIn(const TaskNotes& notes) {
  std::vector<std::string> names;
  if (!notes.contains(kNote)) return names;
  BELFRY_RETURN_IF_ERROR(
      ReadNote(kNote, notes.at(kNote), [&](const Json& json) { json.get_to(names); }));
  return names;
}

}  // namespace belfry::internal
