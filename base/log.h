// Where Belfry's messages to the user go: to stderr, unless a LogCapture takes them.
#ifndef BELFRY_BASE_LOG_H_
#define BELFRY_BASE_LOG_H_

#include <functional>
#include <string_view>

namespace belfry {

// One message, without a final newline. Control characters but line ends and tabs are spelt out, so
// it may hold any text of a user's. Thread-safe.
void Log(std::string_view message);

// While it lives, `handler` receives the messages of all threads, one at a time. It must not log.
class [[nodiscard]] LogCapture {
 public:
  using Handler = std::function<void(std::string_view)>;

  explicit LogCapture(Handler handler);
  ~LogCapture();
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;

 private:
  Handler handler_;
  const Handler* outer_;
};

}  // namespace belfry

#endif  // BELFRY_BASE_LOG_H_
