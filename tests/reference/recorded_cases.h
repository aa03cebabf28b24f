// The stored cases, and how near a replay must come to them.
#ifndef BELFRY_TESTS_REFERENCE_RECORDED_CASES_H_
#define BELFRY_TESTS_REFERENCE_RECORDED_CASES_H_

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "belfry/tests/reference/case.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry::replay {

inline const std::vector<std::string> kCaseNames = {
    "gan_one_tower", "gan_two_towers",     "gan_odd_kernel",          "gan_alternating",
    "gan_sync_bn",   "wgan_gp_two_towers", "dorefa_parameter_server", "dorefa_replicated"};
inline const std::filesystem::path kCases = "tests/reference/cases";

// Each variable may be off by 0.2% of its largest move, and 5e-6.
inline void ExpectWithinTolerance(const NamedTensors& start, const NamedTensors& got,
                                  const NamedTensors& want) {
  ASSERT_FALSE(want.empty());
  for (const auto& [name, expected] : want) {
    ASSERT_TRUE(got.contains(name)) << name;
    ASSERT_EQ(got.at(name).type(), expected.type()) << name;
    const double statistic = absl::StrContains(name, "variance") ? 1 : 0;
    double move = 0;
    for (int64_t i = 0; i < expected.num_elements(); ++i) {
      const double before = start.contains(name) ? start.at(name).At(i) : statistic;
      move = std::max(move, std::abs(expected.At(i) - before));
    }
    for (int64_t i = 0; i < expected.num_elements(); ++i) {
      ASSERT_NEAR(got.at(name).At(i), expected.At(i), 2e-3 * move + 5e-6) << name << " at " << i;
    }
  }
}

}  // namespace belfry::replay

#endif  // BELFRY_TESTS_REFERENCE_RECORDED_CASES_H_
