// What nearly every source file includes. Parsing it once halves the time to build and to lint.
// Files still include what they use: this is no part of the library.

// Leaves out the printing of dates, which nothing uses. A precompiled header cannot hold the
// templates that it instantiates, and they would take a second in every file.
#define _GLIBCXX_CHRONO_IO_H  // NOLINT(bugprone-reserved-identifier)

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
