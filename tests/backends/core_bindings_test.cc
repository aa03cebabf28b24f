// How CPU devices divide the cores.
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "belfry/backends/cpu/cpu_backend.h"

namespace belfry::internal::cpu {
namespace {

// For each thread its core, or "a" if it is alone on any, or "s" if it shares one.
std::string Bindings(int position, int devices, int threads_per_device,
                     std::optional<double> quota = std::nullopt) {
  std::string text;
  for (const CoreBinding& binding :
       CoreBindingsOf(position, devices, threads_per_device, {2, 3, 6, 7, 9}, quota)) {
    EXPECT_TRUE(binding.core < 0 || binding.alone);
    text += binding.core >= 0 ? absl::StrCat(binding.core) : (binding.alone ? "a" : "s");
  }
  return text;
}

TEST(CoreBindings, DevicesThatFillTheMachineArePinnedToCoresOfTheirOwn) {
  EXPECT_EQ(Bindings(0, 1, 0), "23679");
  EXPECT_EQ(Bindings(0, 2, 0), "23");
  EXPECT_EQ(Bindings(1, 2, 2), "67");
  EXPECT_EQ(Bindings(4, 5, 0), "9");
}

TEST(CoreBindings, FewerThreadsAreLeftToTheSystem) { EXPECT_EQ(Bindings(0, 1, 2), "aa"); }

TEST(CoreBindings, AQuotaLimitsTheThreadsAndPinsNone) {
  EXPECT_EQ(Bindings(0, 1, 0, 2), "aa");
  EXPECT_EQ(Bindings(0, 1, 0, 0.2), "a");
  EXPECT_EQ(Bindings(1, 2, 0, 1), "s");
  EXPECT_EQ(Bindings(0, 1, 3, 2), "sss");
  EXPECT_EQ(Bindings(0, 1, 0, 64), "23679");
}

TEST(CoreBindings, ThreadsThatOutnumberTheCoresDoNotSpin) {
  EXPECT_EQ(Bindings(7, 8, 0), "s");
  EXPECT_EQ(Bindings(1, 2, 3), "sss");
}

}  // namespace
}  // namespace belfry::internal::cpu
