#include "belfry/backends/gpu/verdicts.h"

#include <fstream>
#include <sstream>

#include "absl/strings/str_format.h"
#include "belfry/base/random.h"

namespace belfry::internal::gpu {
namespace {

// The last word shows that the line is whole.
std::string LineOf(uint64_t subject, uint64_t verdict) {
  return absl::StrFormat("%016x %x %08x", subject, verdict, DeriveKey(subject, verdict) >> 32);
}

}  // namespace

uint64_t Digest(std::string_view text) { return DeriveKey(0, text); }

Verdicts::Verdicts(std::filesystem::path file) : file_(std::move(file)) {
  std::ifstream lines(file_);
  for (std::string line; std::getline(lines, line);) {
    uint64_t subject = 0;
    uint64_t verdict = 0;
    std::istringstream(line) >> std::hex >> subject >> verdict;
    if (line == LineOf(subject, verdict)) known_[subject] = verdict;
  }
}

std::optional<uint64_t> Verdicts::Find(std::string_view subject) {
  const uint64_t digest = Digest(subject);
  const std::lock_guard lock(mutex_);
  const auto found = known_.find(digest);
  return found == known_.end() ? std::nullopt : std::optional(found->second);
}

void Verdicts::Record(std::string_view subject, uint64_t verdict) {
  const uint64_t digest = Digest(subject);
  const std::lock_guard lock(mutex_);
  known_[digest] = verdict;
  if (file_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(file_.parent_path(), ignored);
  std::ofstream(file_, std::ios::app) << LineOf(digest, verdict) + "\n";
}

}  // namespace belfry::internal::gpu
