#include "belfry/tests/fuzz/findings.h"

#include <fcntl.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <string_view>
#include <tuple>

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers' names.
// Both abort, which OnAbort sees. Prebuilt libraries do not annotate the containers that they fill.
extern "C" const char* __asan_default_options() {
  return "abort_on_error=1:max_allocation_size_mb=512:hard_rss_limit_mb=2048:quarantine_size_mb=64:"
         "detect_container_overflow=0:malloc_context_size=8";
}
extern "C" const char* __ubsan_default_options() { return "abort_on_error=1:print_stacktrace=1"; }
extern "C" [[gnu::weak]] void __sanitizer_print_stack_trace();
// NOLINTEND(bugprone-reserved-identifier)

namespace belfry::fuzz {
namespace {

constexpr double kMaxCpuSeconds = 10;
// For a deadlock, which uses no CPU. Ticks are a second apart, and a pause counts as one.
constexpr int kMaxTicks = 120;

std::string finding_file;
std::string advice;
std::atomic<const std::string*> in_hand = nullptr;
std::atomic<double> started = 0;
std::atomic<int> ticks = 0;

void Write(int file, std::string_view bytes) {
  std::ignore = write(file, bytes.data(), bytes.size());
}

void OnAbort(int /*signal*/) {
  if (const std::string* input = in_hand) {
    Write(open(finding_file.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644), *input);
    Write(STDERR_FILENO, advice);
  }
  _exit(EXIT_FAILURE);
}

void OnTick(int signal) {
  if (in_hand == nullptr || (++ticks < kMaxTicks && CpuSeconds() - started < kMaxCpuSeconds))
    return;
  Write(STDERR_FILENO, "An input takes too long.\n");
  // NOLINTNEXTLINE(bugprone-signal-handler): made for use in a handler.
  if (__sanitizer_print_stack_trace != nullptr) __sanitizer_print_stack_trace();
  OnAbort(signal);
}

}  // namespace

void WatchForFindings(std::string file, std::string replay_command) {
  finding_file = std::move(file);
  advice = "\nThe input is saved. To replay it:\n  " + std::move(replay_command) + "\n";
  std::signal(SIGABRT, OnAbort);
  std::signal(SIGALRM, OnTick);
  const itimerval each_second{.it_interval = {1, 0}, .it_value = {1, 0}};
  setitimer(ITIMER_REAL, &each_second, nullptr);
}

WatchedInput::WatchedInput(const std::string& input) {
  started = CpuSeconds();
  ticks = 0;
  in_hand = &input;
}

WatchedInput::~WatchedInput() { in_hand = nullptr; }

double CpuSeconds() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

}  // namespace belfry::fuzz
