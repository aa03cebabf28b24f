// The JSON header of a safetensors file.
#ifndef BELFRY_FORMATS_SAFETENSORS_HEADER_H_
#define BELFRY_FORMATS_SAFETENSORS_HEADER_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace belfry::internal {

inline constexpr std::string_view kMetadataKey = "__metadata__";

struct SafetensorsHeader {
  struct Entry {
    std::string dtype;
    std::vector<int64_t> shape;
    std::vector<int64_t> offsets;
  };

  std::map<std::string, Entry> entries;
  std::map<std::string, std::string> metadata;
};

// Checks the structure, and that each entry has its three fields, but not what they say.
absl::StatusOr<SafetensorsHeader> ParseSafetensorsHeader(std::string_view json);

// `text` as a JSON string. Fails unless it is UTF-8.
absl::StatusOr<std::string> JsonString(std::string_view text);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_SAFETENSORS_HEADER_H_
