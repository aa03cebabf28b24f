// Ends the process on a finding: a sanitizer's report, an exception, or too much time or memory.
#ifndef BELFRY_TESTS_FUZZ_FINDINGS_H_
#define BELFRY_TESTS_FUZZ_FINDINGS_H_

#include <string>

namespace belfry::fuzz {

// From now on a finding writes the input in hand to `file`, and prints `replay_command`.
void WatchForFindings(std::string file, std::string replay_command);

// Marks the input in hand while it lives, and starts its clock.
class [[nodiscard]] WatchedInput {
 public:
  explicit WatchedInput(const std::string& input);
  ~WatchedInput();
  WatchedInput(const WatchedInput&) = delete;
  WatchedInput& operator=(const WatchedInput&) = delete;
};

// Of all threads of the process. Stands still while that is paused or waits for a core.
double CpuSeconds();

}  // namespace belfry::fuzz

#endif  // BELFRY_TESTS_FUZZ_FINDINGS_H_
