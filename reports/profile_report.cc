#include "belfry/reports/profile_report.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/reports/json_text.h"

namespace belfry::internal {
namespace {

using Table = std::vector<std::vector<std::string>>;

constexpr double kMinListedShare = 0.002;

struct Total {
  std::string op;
  std::string node;  // The first.
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;
};

std::string Milliseconds(double seconds) { return absl::StrFormat("%.3f", 1e3 * seconds); }

// Slowest first.
std::vector<Total> TotalsByOp(const Profile& profile) {
  std::map<std::string_view, Total> by_op;
  for (const KernelTime& kernel : profile) {
    Total& total = by_op.try_emplace(kernel.op, kernel.op, kernel.node).first->second;
    ++total.calls;
    total.seconds += kernel.end - kernel.begin;
    total.flops += kernel.flops;
  }
  std::vector<Total> totals;
  for (const auto& [op, total] : by_op) totals.push_back(total);
  std::ranges::stable_sort(totals, std::greater(), &Total::seconds);
  return totals;
}

std::string OpTable(const Profile& profile, int steps) {
  const std::vector<Total> totals = TotalsByOp(profile);
  double all = 0;
  for (const Total& total : totals) all += total.seconds;
  Table rows = {{"Share", "ms", "Calls", "GFLOP/s", "Op", "First node"}};
  const auto add_row = [&](const Total& total) {
    rows.push_back(
        {absl::StrFormat("%.1f%%", 100 * total.seconds / all), Milliseconds(total.seconds / steps),
         absl::StrFormat("%.4g", static_cast<double>(total.calls) / steps),
         total.flops > 0 ? absl::StrFormat("%.1f", total.flops / total.seconds / 1e9) : "",
         total.op, total.node});
  };
  Total rest = {.op = "All others"};
  for (const Total& total : totals) {
    if (total.seconds >= kMinListedShare * all) {
      add_row(total);
    } else {
      rest.calls += total.calls;
      rest.seconds += total.seconds;
    }
  }
  if (rest.calls > 0) add_row(rest);
  return FormatTable(rows);
}

std::string DeviceTable(const Profile& profile, int steps) {
  struct Usage {
    double busy = 0;
    double waiting = 0;
  };
  std::map<DeviceName, Usage> devices;
  double first = profile.front().ready;
  double last = first;
  for (const KernelTime& kernel : profile) {
    devices[kernel.device].busy += kernel.end - kernel.begin;
    devices[kernel.device].waiting += kernel.begin - kernel.ready;
    first = std::min(first, kernel.ready);
    last = std::max(last, kernel.end);
  }
  Table rows = {{"Device", "Busy ms", "Waiting for another", "Between runs"}};
  for (const auto& [device, usage] : devices) {
    rows.push_back({device.ToString(), Milliseconds(usage.busy / steps),
                    Milliseconds(usage.waiting / steps),
                    Milliseconds((last - first - usage.busy - usage.waiting) / steps)});
  }
  return FormatTable(rows);
}

// One track for each device.
std::string Trace(const Profile& profile) {
  std::map<DeviceName, size_t> tracks;
  std::vector<std::string> events;
  for (const KernelTime& kernel : profile) {
    const auto [track, is_new] = tracks.try_emplace(kernel.device, tracks.size() + 1);
    if (is_new) {
      events.push_back(absl::StrFormat(
          R"({"ph": "M", "name": "thread_name", "pid": 1, "tid": %d, "args": {"name": %s}})",
          track->second, JsonText(kernel.device.ToString())));
    }
    events.push_back(absl::StrFormat(R"({"ph": "X", "name": %s, "pid": 1, "tid": %d, "ts": %.3f, )"
                                     R"("dur": %.3f, "args": {"node": %s, "flops": %.0f}})",
                                     JsonText(kernel.op), track->second, 1e6 * kernel.begin,
                                     1e6 * (kernel.end - kernel.begin), JsonText(kernel.node),
                                     kernel.flops));
  }
  return absl::StrCat("{\n  \"traceEvents\": ", JsonList(events), "\n}\n");
}

class ProfilerCallback final : public Callback {
 public:
  absl::Status BeforeTrain(TrainLoop& loop) override {
    // A short run gives up warming first.
    last_ = std::min(loop.step() + kWarmUpSteps + kProfiledSteps, loop.last_step());
    first_ = std::max(loop.step() + 1, last_ - kProfiledSteps + 1);
    return absl::OkStatus();
  }

  absl::Status BeforeStep(TrainLoop& loop) override {
    if (loop.step() == first_) loop.trainer().session().StartProfile();
    return absl::OkStatus();
  }

  absl::Status AfterStep(TrainLoop& loop) override {
    if (loop.step() != last_) return absl::OkStatus();
    return ReportProfile(loop.trainer().session().StopProfile(),
                         static_cast<int>(last_ - first_ + 1), loop.folder() / "trace.json");
  }

 private:
  int64_t first_ = 0;
  int64_t last_ = 0;
};

}  // namespace

absl::Status ReportProfile(const Profile& profile, int steps, const std::filesystem::path& trace) {
  if (profile.empty()) return absl::FailedPreconditionError("no kernel ran in the profiled steps");
  Log(absl::StrCat("The mean of ", steps, " steps; an op's time is summed over the devices.\n\n",
                   OpTable(profile, steps), "\n\n", DeviceTable(profile, steps), "\n"));
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(trace.parent_path(), reported_by_the_write);
  BELFRY_RETURN_IF_ERROR(WriteFileDurably(trace, Trace(profile)));
  Log(absl::StrCat("Perfetto opens their trace, ", trace.string(), "."));
  return absl::OkStatus();
}

CallbackPtr Profiler() { return std::make_shared<ProfilerCallback>(); }

}  // namespace belfry::internal
