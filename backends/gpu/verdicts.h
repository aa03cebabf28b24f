// What has been found out about one card with one driver: which kernels, engines and collectives
// compute rightly, and which engines are fastest.
#ifndef BELFRY_BACKENDS_GPU_VERDICTS_H_
#define BELFRY_BACKENDS_GPU_VERDICTS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>

namespace belfry::internal::gpu {

uint64_t Digest(std::string_view text);

// Thread-safe, and processes may share the file. One that is damaged, or cannot be written, costs
// only time.
class Verdicts {
 public:
  static constexpr uint64_t kWrong = 0;
  static constexpr uint64_t kRight = 1;

  // Without a file, they last as long as the object.
  explicit Verdicts(std::filesystem::path file = {});

  // A subject says all that its verdict depends on, the libraries' versions included.
  std::optional<uint64_t> Find(std::string_view subject);
  void Record(std::string_view subject, uint64_t verdict);

 private:
  std::filesystem::path file_;
  std::mutex mutex_;
  std::map<uint64_t, uint64_t> known_;
};

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_VERDICTS_H_
