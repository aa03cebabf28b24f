#include "belfry/data/subprocess.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/ascii.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

constexpr int kNotStarted = 127;

std::string LastLine(const std::filesystem::path& log) {
  const std::string text = ReadFile(log, 1 << 24).value_or("");
  const std::string_view trimmed = absl::StripAsciiWhitespace(text);
  return std::string(trimmed.substr(trimmed.rfind('\n') + 1));
}

}  // namespace

absl::Status RunProgram(std::vector<std::string> arguments, const std::filesystem::path& folder,
                        const std::filesystem::path& log) {
  const std::string& name = arguments.front();
  std::vector<char*> pointers;
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);

  const int output = open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (output < 0) return absl::ErrnoToStatus(errno, "cannot create a log file");
  // posix_spawn cannot change the folder in older C libraries.
  const pid_t child = fork();
  if (child == 0) {
    if (dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0 && chdir(folder.c_str()) == 0) {
      execvp(pointers[0], pointers.data());
    }
    _exit(kNotStarted);
  }
  const int error = errno;
  close(output);
  if (child < 0) return absl::ErrnoToStatus(error, absl::StrCat("cannot start ", name));

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return absl::ErrnoToStatus(errno, "cannot wait for a program");
  }
  if (WIFSIGNALED(status)) return absl::CancelledError(absl::StrCat(name, " was interrupted"));
  if (WEXITSTATUS(status) == 0) return absl::OkStatus();
  if (WEXITSTATUS(status) == kNotStarted) {
    return absl::NotFoundError(absl::StrCat(name, " is not installed"));
  }
  return absl::UnavailableError(absl::StrCat(name, " failed: ", LastLine(log)));
}

}  // namespace belfry::internal
