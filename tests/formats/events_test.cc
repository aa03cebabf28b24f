#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <limits>

#include "belfry/formats/events.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry {
namespace {

TEST(EventsTest, MasksChecksums) { EXPECT_EQ(internal::MaskedCrc32c("123456789"), 0xc78ab0e5); }

TEST(EventsTest, ANewFileSortsLastEvenIfTheClockWentBack) {
  const Scratch scratch;
  const auto earlier = scratch.Write("events.out.tfevents.9000000000.zebra", "");
  EXPECT_GT(Must(EventWriter::Create(scratch.path(), 0)).path(), earlier);
}

TEST(EventsTest, RefusesBadValuesAndGoesOn) {
  const Scratch scratch;
  EXPECT_ERROR(EventWriter::Create(scratch / "absent", 0), "cannot write");
  EventWriter writer = Must(EventWriter::Create(scratch.path(), 0));
  EXPECT_ERROR(writer.AddScalar("\xff", 1, 0), "UTF-8");
  EXPECT_ERROR(writer.AddImage("a", 1, Tensor(kF32, {2})), "f32[2]");
  constexpr double kMost = std::numeric_limits<double>::max();
  EXPECT_OK(writer.AddHistogram("wide", 1, Tensor::Of<double>({2}, {-kMost, kMost})));
  EXPECT_OK(writer.AddHistogram("none", 1, Tensor::Scalar(NAN)));
}

TEST(EventsTest, AFailedWriteIsReportedForGood) {
  const Scratch scratch;
  EventWriter writer = Must(EventWriter::Create(scratch.path(), 0));
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight = {std::filesystem::file_size(writer.path()) + 5, usual.rlim_max};
  const auto old_handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  const absl::Status torn = writer.AddScalar("a", 1, 0);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  std::signal(SIGXFSZ, old_handler);
  EXPECT_ERROR(torn, writer.path().string());
  EXPECT_EQ(writer.AddScalar("a", 2, 0), torn);
}

}  // namespace
}  // namespace belfry
