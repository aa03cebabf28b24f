#include "belfry/jobs/run_report.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>

#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/config/config_tree.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/job.h"
#include "belfry/jobs/stored_config.h"
#include "belfry/reports/run_page.h"
#include "belfry/trainers/loop/run_folder_internal.h"
#include "belfry/trainers/loop/stats_file.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr char kReportName[] = "report.html";
constexpr int64_t kMaxPageBytes = int64_t{1} << 30;
constexpr size_t kMaxLineBytes = 1 << 20;
constexpr size_t kMaxCurves = 1000;
constexpr size_t kMaxSamples = 12;
constexpr int64_t kSampleBytes = 16 << 20;  // Of all of a run's, unless the newest alone has more.
constexpr int64_t kMaxSampleBytes = 64 << 20;
constexpr size_t kTextBytes = 4000;

absl::Status ReadCurves(const fs::path& file, RunSummary& run) {
  BELFRY_ASSIGN_OR_RETURN(const std::vector<std::string> lines, ReadStatsLines(file));
  for (const std::string& line : lines) {
    if (line.size() > kMaxLineBytes) continue;
    const nlohmann::json record = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object() || !record.contains("step") || !record["step"].is_number()) continue;
    for (const auto& [name, value] : record.items()) {
      if (name == "step" || name == "epoch" ||
          (run.curves.size() == kMaxCurves && !run.curves.contains(name)))
        continue;
      run.curves[name].push_back(
          {record["step"].get<double>(), value.is_number() ? value.get<double>() : NAN});
    }
  }
  return absl::OkStatus();
}

// Evenly spaced, with the first and the last.
std::vector<RunSummary::Sample> ReadSamples(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& file = entry.path();
    if (file.filename().string().starts_with("step-") && file.extension() != ".tmp" &&
        entry.is_regular_file(error))
      files.push_back(file);
  }
  if (files.empty()) return {};
  std::ranges::sort(
      files, {}, [](const fs::path& file) { return std::pair(file.stem().string().size(), file); });
  const size_t fitting = kSampleBytes / std::max<uintmax_t>(fs::file_size(files.back(), error), 1);
  const size_t count = std::clamp<size_t>(fitting, 1, std::min(files.size(), kMaxSamples));
  std::vector<RunSummary::Sample> samples;
  for (size_t i = 0; i < count; ++i) {
    const fs::path& file = count == 1 ? files.back() : files[(files.size() - 1) * i / (count - 1)];
    const absl::StatusOr<std::string> content = ReadFile(file, kMaxSampleBytes);
    const bool is_png = content.ok() && file.extension() == ".png";
    samples.push_back({file.filename(), is_png,
                       is_png         ? *content
                       : content.ok() ? content->substr(0, kTextBytes)
                                      : std::string(content.status().message())});
  }
  return samples;
}

absl::StatusOr<RunSummary> ReadRun(const fs::path& folder, std::string name) {
  RunSummary run{.name = std::move(name), .samples = ReadSamples(folder / "samples")};
  BELFRY_RETURN_IF_ERROR(WrongCallIfNotFound(ReadCurves(folder / "stats.jsonl", run)));
  if (std::error_code error; !fs::exists(folder / kConfigName, error))
    return run;  // One trained by hand.
  BELFRY_ASSIGN_OR_RETURN(const ConfigNode config, ReadConfigFile(folder / kConfigName));
  run.config = FlattenConfig(WithShortPaths(config));
  return run;
}

class Updater final : public Monitor {
 public:
  absl::Status Write(const TrainLoop& loop, const StepRecord&) override {
    const auto start = Clock::now();
    if (start < next_) return absl::OkStatus();
    UpdateReport(loop.folder());
    next_ = start + std::max<Clock::duration>(kPause, 100 * (Clock::now() - start));
    return absl::OkStatus();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kPause{10};

  Clock::time_point next_ = Clock::now() + kPause;
};

}  // namespace

absl::Status WriteReport(const std::vector<fs::path>& runs, const fs::path& out) {
  std::vector<std::string> names;
  for (const fs::path& folder : runs) {
    std::error_code error;
    names.push_back((fs::absolute(folder, error) / "").lexically_normal().parent_path().filename());
  }
  std::vector<RunSummary> summaries;
  for (size_t i = 0; i < runs.size(); ++i) {
    BELFRY_ASSIGN_OR_RETURN(
        summaries.emplace_back(),
        ReadRun(runs[i], std::ranges::count(names, names[i]) == 1 ? names[i] : runs[i].string()));
  }
  return WriteFileDurably(out, RunPage(summaries));
}

void UpdateReport(const fs::path& run) {
  const fs::path page = run / kReportName;
  const auto update = [&]() -> absl::Status {
    if (std::error_code error;
        fs::exists(page, error) && !IsRunPage(ReadFile(page, kMaxPageBytes).value_or(""))) {
      BELFRY_ASSIGN_OR_RETURN(const fs::path aside, SetAside(page));
      Log(absl::StrCat("Belfry did not write ", page.string(), ", which is now ", aside.string(),
                       "."));
    }
    return WriteReport({run}, page);
  };
  const absl::Status status = update();
  if (!status.ok()) Log(absl::StrCat("The report is not up to date: ", status.message()));
}

MonitorPtr ReportUpdater() { return std::make_shared<Updater>(); }

}  // namespace belfry::internal
