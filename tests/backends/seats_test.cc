// How CPU devices divide the cores.
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "belfry/backends/cpu/cpu_backend.h"

namespace belfry::internal::cpu {
namespace {

// For each thread its core, or "a" if it is alone on any, or "s" if it shares one.
std::string Seating(int position, int devices, int threads_per_device,
                    std::optional<double> quota = std::nullopt) {
  std::string text;
  for (const Seat& seat : SeatsOf(position, devices, threads_per_device, {2, 3, 6, 7, 9}, quota)) {
    EXPECT_TRUE(seat.core < 0 || seat.alone);
    text += seat.core >= 0 ? absl::StrCat(seat.core) : (seat.alone ? "a" : "s");
  }
  return text;
}

TEST(Seats, DevicesThatFillTheMachineArePinnedToCoresOfTheirOwn) {
  EXPECT_EQ(Seating(0, 1, 0), "23679");
  EXPECT_EQ(Seating(0, 2, 0), "23");
  EXPECT_EQ(Seating(1, 2, 2), "67");
  EXPECT_EQ(Seating(4, 5, 0), "9");
}

TEST(Seats, FewerThreadsAreLeftToTheSystem) { EXPECT_EQ(Seating(0, 1, 2), "aa"); }

TEST(Seats, AQuotaLimitsTheThreadsAndPinsNone) {
  EXPECT_EQ(Seating(0, 1, 0, 2), "aa");
  EXPECT_EQ(Seating(0, 1, 0, 0.2), "a");
  EXPECT_EQ(Seating(1, 2, 0, 1), "s");
  EXPECT_EQ(Seating(0, 1, 3, 2), "sss");
  EXPECT_EQ(Seating(0, 1, 0, 64), "23679");
}

TEST(Seats, ThreadsThatOutnumberTheCoresDoNotSpin) {
  EXPECT_EQ(Seating(7, 8, 0), "s");
  EXPECT_EQ(Seating(1, 2, 3), "sss");
}

}  // namespace
}  // namespace belfry::internal::cpu
