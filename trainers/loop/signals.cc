#include "belfry/trainers/loop/signals.h"

#include <atomic>
#include <cstdint>
#include <ctime>

namespace belfry::internal {
namespace {

std::atomic<int> first_signal;
std::atomic<int64_t> first_signal_ms;

void Note(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (first_signal == 0) {
    first_signal_ms = now_ms;
    first_signal = number;
  } else if (number == SIGINT && now_ms - first_signal_ms >= 1000) {
    // Not at once: supervisors signal a process and then its group.
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

}  // namespace

StopSignals::StopSignals() {
  first_signal = 0;
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGXCPU, SIGPIPE}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // Under nohup.
    earlier_.emplace_back(number, action);
    action = {};
    action.sa_handler = number == SIGPIPE ? SIG_IGN : Note;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

StopSignals::~StopSignals() {
  for (const auto& [number, action] : earlier_) sigaction(number, &action, nullptr);
}

int StopSignals::received() const { return first_signal; }

}  // namespace belfry::internal
