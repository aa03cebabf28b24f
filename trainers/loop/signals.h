// Turns the signals that ask a process to end into a flag.
#ifndef BELFRY_TRAINERS_LOOP_SIGNALS_H_
#define BELFRY_TRAINERS_LOOP_SIGNALS_H_

#include <csignal>
#include <utility>
#include <vector>

namespace belfry::internal {

// While it lives, SIGINT, SIGTERM, SIGHUP, SIGUSR1 and SIGXCPU are only noted, and SIGPIPE is
// ignored, as Ctrl-C also ends a `tee` behind the process. A second Ctrl-C, a second or more later,
// ends the process.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  // The first that came, or 0.
  int received() const;

 private:
  std::vector<std::pair<int, struct sigaction>> earlier_;
};

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_SIGNALS_H_
