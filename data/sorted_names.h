// Sorting very many names by their bytes.
#ifndef BELFRY_DATA_SORTED_NAMES_H_
#define BELFRY_DATA_SORTED_NAMES_H_

#include <string>
#include <string_view>
#include <vector>

namespace belfry::internal {

// `packed` holds names that each end with a NUL. Takes linear time, which std::sort would not.
std::vector<std::string> SortedNames(std::string_view packed);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_SORTED_NAMES_H_
