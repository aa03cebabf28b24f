#include "belfry/base/log.h"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <string>
#include <utility>

#include "belfry/base/log_rank.h"
#include "belfry/base/printable.h"

namespace belfry {
namespace {

std::mutex mutex;
const LogCapture::Handler* current_handler = nullptr;
std::atomic<int> own_rank = 0;

void Write(std::string_view text) {
  const std::string message = internal::Printable(text);
  const std::lock_guard lock(mutex);
  if (current_handler != nullptr) return (*current_handler)(message);
  std::fwrite(message.data(), 1, message.size(), stderr);
  std::fputc('\n', stderr);
}

}  // namespace

void Log(std::string_view message) {
  if (own_rank == 0) Write(message);
}

void internal::SetLogRank(int rank) { own_rank = rank; }
int internal::LogRank() { return own_rank; }

void internal::LogAsRank(std::string_view message) {
  if (own_rank == 0) return Write(message);
  Write("Rank " + std::to_string(own_rank) + ": " + std::string(message));
}

LogCapture::LogCapture(Handler handler) : handler_(std::move(handler)) {
  const std::lock_guard lock(mutex);
  outer_ = std::exchange(current_handler, &handler_);
}

LogCapture::~LogCapture() {
  const std::lock_guard lock(mutex);
  current_handler = outer_;
}

}  // namespace belfry
