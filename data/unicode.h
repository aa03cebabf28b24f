// Bytes to UTF-8, by ICU. That is large, so it is opened only once there is more than ASCII.
#ifndef BELFRY_DATA_UNICODE_H_
#define BELFRY_DATA_UNICODE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace belfry::internal {

struct DecodedText {
  std::string utf8;
  bool had_stray_bytes = false;
};

// From UTF-8, UTF-16 or UTF-32. A byte that is no part of a UTF-8 character stands for what it does
// in Windows-1252, and has no bearing on the rest.
absl::StatusOr<DecodedText> DecodeText(std::string_view bytes);

enum class NormalForm { kComposed, kDecomposed };

// The same for a name, which is never UTF-16 or UTF-32, in NFC or NFD. Names that Unicode holds to
// be equal come out equal.
absl::StatusOr<std::string> NormalName(std::string_view bytes,
                                       NormalForm form = NormalForm::kComposed);

bool IsAscii(std::string_view text);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_UNICODE_H_
