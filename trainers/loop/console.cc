#include "belfry/trainers/loop/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "belfry/base/status.h"
#include "belfry/trainers/loop/monitors.h"
#include "belfry/trainers/loop/monitors_internal.h"

namespace belfry {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr size_t kMaxUnrecordedBytes = size_t{1} << 24;

bool StderrCanRedraw() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

void Print(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

class Bar final : public Callback {
 public:
  explicit Bar(Console& console) : console_(console) {}
  ~Bar() override { console_.SetStatus(""); }

  absl::Status AfterStep(TrainLoop& loop) override {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_drawing_) return absl::OkStatus();
    next_drawing_ = now + std::chrono::milliseconds(200);
    if (const int columns = console_.columns(); columns > 0) {
      console_.SetStatus(Line(loop, columns - 1));
    }
    return absl::OkStatus();
  }

  absl::Status AfterTrain(TrainLoop&) override {
    console_.SetStatus("");
    return absl::OkStatus();
  }

 private:
  // Never wider than `width`: a line that wraps cannot be redrawn.
  static std::string Line(TrainLoop& loop, int width) {
    std::string text = absl::StrCat(loop.step(), "/", loop.last_step(), "  ",
                                    internal::DescribeThroughput(loop.throughput()));
    for (const Loss& loss : loop.trainer().losses()) {
      const double value = loop.Metric(loss.name).value_or(NAN);
      if (!std::isnan(value)) absl::StrAppendFormat(&text, "  %s %.3f", loss.name, value);
    }
    // In fives, so that the bar does not tremble with the length of the numbers.
    const int64_t cells = std::clamp<int64_t>((width - 3 - std::ssize(text)) / 5 * 5, 10, 40);
    std::string bar(cells * loop.step() / loop.last_step(), '#');
    bar.resize(cells, '.');
    return absl::StrCat("[", bar, "] ", text).substr(0, width);
  }

  Console& console_;
  std::chrono::steady_clock::time_point next_drawing_;
};

}  // namespace

Console::Console()
    : is_terminal_(StderrCanRedraw()),
      capture_([this](std::string_view message) { Show(message); }) {}

Console::~Console() { SetStatus(""); }

absl::Status Console::RecordTo(const std::filesystem::path& path) {
  const std::lock_guard lock(mutex_);
  file_ = std::ofstream(path, std::ios::app);
  if (file_ << std::exchange(unrecorded_, {}) << std::flush) return absl::OkStatus();
  const int error = errno;
  return absl::ErrnoToStatus(error == 0 ? EIO : error, "cannot write " + path.string());
}

int Console::columns() const {
  if (!is_terminal_) return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void Console::SetStatus(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (!is_terminal_ || line == status_) return;
  status_ = line;
  Print(absl::StrCat(kEraseLine, status_));
}

void Console::Show(std::string_view message) {
  const std::lock_guard lock(mutex_);
  Print(absl::StrCat(status_.empty() ? "" : kEraseLine, message, "\n", status_));
  if (file_.is_open()) {
    file_ << message << '\n' << std::flush;
  } else if (unrecorded_.size() < kMaxUnrecordedBytes) {
    absl::StrAppend(&unrecorded_, message, "\n");
  }
}

CallbackPtr ProgressBar(Console& console) { return std::make_shared<Bar>(console); }

}  // namespace belfry
