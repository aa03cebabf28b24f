#include "belfry/base/log.h"

#include <cstdio>
#include <mutex>
#include <utility>

namespace belfry {
namespace {

std::mutex mutex;
const LogCapture::Handler* current_handler = nullptr;

}  // namespace

void Log(std::string_view message) {
  const std::lock_guard lock(mutex);
  if (current_handler != nullptr) return (*current_handler)(message);
  std::fwrite(message.data(), 1, message.size(), stderr);
  std::fputc('\n', stderr);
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
