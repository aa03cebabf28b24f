#include "belfry/tasks/text/passages.h"

#include <algorithm>
#include <memory>

#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/data/text_file.h"
#include "belfry/tasks/content_split.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMaxTextBytes = int64_t{1} << 31;
constexpr int64_t kPassageBytes = 4096;
constexpr int64_t kLeastPassages = 32;

// Bytes to predict. There is one before the first.
struct Stretch {
  int64_t first;
  int64_t size;
};

std::vector<Stretch> PassagesOf(const std::string& text, bool by_lines) {
  std::vector<Stretch> passages;
  const int64_t most = std::clamp<int64_t>(std::ssize(text) / kLeastPassages, 1, kPassageBytes);
  for (int64_t first = 1; first < std::ssize(text);) {
    const int64_t end = by_lines ? static_cast<int64_t>(text.find('\n', first)) + 1
                                 : std::min(first + most, std::ssize(text));
    if (!by_lines || end > first + 1) passages.push_back({first, end - first});
    first = end;
  }
  return passages;
}

class Windows final : public DataSource {
 public:
  Windows(std::string text, std::vector<Stretch> windows)
      : text_(std::move(text)), windows_(std::move(windows)) {}

  int64_t size() const override { return std::ssize(windows_); }
  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    const auto [first, size] = windows_[index];
    const std::string_view text = text_;
    return Datapoint{NumbersOf(text.substr(first - 1, size)), NumbersOf(text.substr(first, size))};
  }

 private:
  std::string text_;
  std::vector<Stretch> windows_;
};

}  // namespace

Tensor NumbersOf(std::string_view bytes) {
  Tensor numbers(kI32, {std::ssize(bytes)});
  std::ranges::transform(bytes, numbers.values<int32_t>().begin(),
                         [](unsigned char byte) { return byte; });
  return numbers;
}

absl::StatusOr<Dataset> WindowsOfText(const DataRequest& request, const TextOptions& options) {
  if (request.path.empty())
    return WrongCall(Invalid("a text is needed; name its file with --data"));
  if (std::error_code error; std::filesystem::is_directory(request.path, error))
    return WrongCall(Invalid(request.path.string(), " is a folder, but a text is one file"));
  BELFRY_ASSIGN_OR_RETURN(std::string text, ReadTextFile(request.path, kMaxTextBytes));
  text.insert(text.begin(), kStartOfText);
  if (options.by_lines && !text.ends_with('\n')) text += '\n';
  const std::vector<Stretch> passages = PassagesOf(text, options.by_lines);
  if (passages.empty()) return Invalid(request.path.string(), " has no text");
  std::vector<uint64_t> hashes;
  for (const auto& [first, size] : passages)
    hashes.push_back(DeriveKey(0, std::string_view(text).substr(first, size)));
  BELFRY_ASSIGN_OR_RETURN(const std::vector<int64_t> chosen,
                          HoldOutByContent(hashes, request.options));
  std::vector<Stretch> windows;
  int64_t bytes = 0;
  for (const int64_t position : chosen) {
    const auto [first, size] = passages[position];
    bytes += size;
    for (int64_t done = 0; done < size; done += options.context)
      windows.push_back({first + done, std::min(options.context, size - done)});
  }
  const DataFlow samples(std::make_shared<Windows>(std::move(text), std::move(windows)));
  return Dataset{.samples = samples.Padded({0, TextTask::kPadding}, options.context),
                 .description = absl::StrCat(bytes, " bytes in ", samples.size(), " samples")};
}

}  // namespace belfry::internal
