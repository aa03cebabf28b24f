#include "belfry/reports/json_text.h"

#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "belfry/formats/safetensors_header.h"

namespace belfry::internal {

std::string JsonText(std::string_view text) {
  absl::StatusOr<std::string> json = JsonString(text);
  return json.ok() ? *std::move(json) : *JsonString(absl::CHexEscape(text));
}

std::string JsonNumber(double value) {
  return std::isfinite(value) ? absl::StrFormat("%.7g", value) : "null";
}

std::string JsonTensorFields(std::string_view name, const TensorType& type) {
  std::vector<std::string> sizes;
  for (const int64_t size : type.shape) sizes.push_back(size == kAny ? "null" : absl::StrCat(size));
  return absl::StrCat("\"name\": ", JsonText(name), ", \"dtype\": \"", type.dtype,
                      "\", \"shape\": [", absl::StrJoin(sizes, ", "), "]");
}

std::string JsonList(std::span<const std::string> items) {
  return items.empty() ? "[]" : "[\n    " + absl::StrJoin(items, ",\n    ") + "\n  ]";
}

}  // namespace belfry::internal
