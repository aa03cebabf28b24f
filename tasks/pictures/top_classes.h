// A classifier's answers, for the terminal and for predictions.jsonl.
#ifndef BELFRY_TASKS_PICTURES_TOP_CLASSES_H_
#define BELFRY_TASKS_PICTURES_TOP_CLASSES_H_

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "belfry/base/tensor.h"

namespace belfry::internal {

struct TopClasses {
  std::string text;
  std::string json;  // A list.
};
// The `count` likeliest, with their probabilities. A class without a name has its number.
TopClasses TopClassesOf(const Tensor& logits, const std::vector<std::string>& names, int count);

// predictions.jsonl, which holds each line from the moment that it is known.
class RecordFile {
 public:
  explicit RecordFile(const std::filesystem::path& folder);

  absl::Status Add(const std::filesystem::path& picture, const TopClasses& classes);
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::ofstream file_;
  size_t size_ = 0;
};

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_TOP_CLASSES_H_
