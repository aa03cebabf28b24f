// Text files as editors and spreadsheets save them.
#ifndef BELFRY_DATA_TEXT_FILE_H_
#define BELFRY_DATA_TEXT_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace belfry::internal {

// Without byte order marks, and with "\n" for each kind of line end.
std::string PlainLines(std::string_view utf8);

// As PlainLines() of UTF-8. The file may be in any encoding that DecodeText() takes. Refuses binary
// files. `was_plain` is told whether it was UTF-8 without a mark.
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path, int64_t max_bytes,
                                         bool* was_plain = nullptr);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_TEXT_FILE_H_
