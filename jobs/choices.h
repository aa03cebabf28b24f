// The words for options that both flags and configuration keys set, in the order of their enums.
#ifndef BELFRY_JOBS_CHOICES_H_
#define BELFRY_JOBS_CHOICES_H_

#include <algorithm>
#include <string>
#include <vector>

namespace belfry::internal {

inline const std::vector<std::string> kDtypeNames = {"f32", "bf16", "bf16_emulated"};
inline const std::vector<std::string> kReductionNames = {"auto", "ordered", "library"};
inline const std::vector<std::string> kWireNames = {"f32", "bf16"};

// `name` is one of `names`.
template <typename Enum>
Enum Chosen(const std::vector<std::string>& names, const std::string& name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_CHOICES_H_
