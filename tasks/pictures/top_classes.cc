#include "belfry/tasks/pictures/top_classes.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "belfry/base/printable.h"
#include "belfry/reports/json_text.h"
#include "belfry/tasks/output.h"

namespace belfry::internal {
namespace {

std::vector<double> Probabilities(const Tensor& logits) {
  std::vector<double> values(logits.num_elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = logits.At(i);
  const double greatest = std::ranges::max(values);
  double sum = 0;
  for (double& value : values) sum += value = std::exp(value - greatest);
  for (double& value : values) value /= sum;
  return values;
}

}  // namespace

TopClasses TopClassesOf(const Tensor& logits, const std::vector<std::string>& names, int count) {
  const std::vector<double> probabilities = Probabilities(logits);
  std::vector<size_t> labels(probabilities.size());
  std::iota(labels.begin(), labels.end(), 0);
  std::ranges::stable_sort(labels, std::greater(), [&](size_t i) { return probabilities[i]; });
  labels.resize(std::min<size_t>(labels.size(), count));

  std::vector<std::string> shown;
  std::vector<std::string> json;
  for (const size_t label : labels) {
    const std::string name = label < names.size() ? names[label] : absl::StrCat(label);
    shown.push_back(
        absl::StrFormat("%s (%.1f%%)", PrintableName(name), 100 * probabilities[label]));
    json.push_back(absl::StrFormat(R"({"label": %d, "name": %s, "probability": %s})", label,
                                   JsonText(name), JsonNumber(probabilities[label])));
  }
  return {absl::StrJoin(shown, ", "), absl::StrCat("[", absl::StrJoin(json, ", "), "]")};
}

RecordFile::RecordFile(const std::filesystem::path& folder)
    : path_(UnusedPath(folder / "predictions", ".jsonl")) {}

absl::Status RecordFile::Add(const std::filesystem::path& picture, const TopClasses& classes) {
  const std::string line = absl::StrCat("{\"file\": ", JsonText(picture.string()),
                                        ", \"classes\": ", classes.json, "}\n");
  if (!file_.is_open()) file_.open(path_, std::ios::app);
  if (file_ << line << std::flush) {
    size_ += line.size();
    return absl::OkStatus();
  }
  const int error = errno;
  file_.close();
  std::error_code ignored;
  std::filesystem::resize_file(path_, size_, ignored);  // To its last whole line.
  return absl::ErrnoToStatus(error == 0 ? EIO : error, "cannot write " + path_.string());
}

}  // namespace belfry::internal
