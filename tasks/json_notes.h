// Tasks' notes as JSON. They come from files, so every fault of one is an error.
#ifndef BELFRY_TASKS_JSON_NOTES_H_
#define BELFRY_TASKS_JSON_NOTES_H_

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace belfry::internal {

using Json = nlohmann::ordered_json;

std::string FormatNote(const Json& json);

// Parses at most 16 levels. `read` may let out the exceptions of Json and of RequireOfNote().
absl::Status ReadNote(std::string_view name, std::string_view text,
                      absl::FunctionRef<void(const Json&)> read);
void RequireOfNote(bool holds, const char* otherwise);

// `names` are in the order of the enum.
template <typename Enum>
const std::string& NameOf(Enum value, const std::vector<std::string>& names) {
  return names[static_cast<size_t>(value)];
}

template <typename Enum>
Enum Named(const Json& name, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name.get<std::string>());
  RequireOfNote(found != names.end(), "it has a word that this Belfry does not know");
  return static_cast<Enum>(found - names.begin());
}

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_JSON_NOTES_H_
