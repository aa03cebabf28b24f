// The user's view of a run: messages on stderr and in a file, above a progress bar.
#ifndef BELFRY_TRAINERS_LOOP_CONSOLE_H_
#define BELFRY_TRAINERS_LOOP_CONSOLE_H_

#include <filesystem>
#include <fstream>
#include <mutex>
#include <string>
#include <string_view>

#include "belfry/base/log.h"
#include "belfry/trainers/loop/callback.h"

namespace belfry {

// Shows the log's messages while it lives. Thread-safe.
class Console {
 public:
  Console();
  ~Console();

  // Appends the messages so far, and all later ones, to a file.
  absl::Status RecordTo(const std::filesystem::path& path);

  // The width of stderr's terminal, or 0 if it is no terminal that can redraw a line.
  int columns() const;
  // A line that stays below the messages on a terminal, and is not recorded. Empty removes it.
  void SetStatus(std::string_view line);

 private:
  void Show(std::string_view message);

  const bool is_terminal_;
  std::mutex mutex_;
  std::string status_;
  std::string unrecorded_;
  std::ofstream file_;
  LogCapture capture_;
};

// The step, the losses, the rate and the time left as the console's status.
CallbackPtr ProgressBar(Console& console);

}  // namespace belfry

#endif  // BELFRY_TRAINERS_LOOP_CONSOLE_H_
