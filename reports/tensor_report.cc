#include "belfry/reports/tensor_report.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "belfry/base/printable.h"
#include "belfry/base/text.h"
#include "belfry/reports/json_text.h"

namespace belfry::internal {
namespace {

std::vector<std::string> Statistics(const Tensor& tensor) {
  const int64_t count = tensor.num_elements();
  if (count == 0) return {};
  double low = INFINITY, high = -INFINITY, sum = 0, squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    low = std::min(low, tensor.At(i));
    high = std::max(high, tensor.At(i));
    sum += tensor.At(i);
  }
  const double mean = sum / count;
  for (int64_t i = 0; i < count; ++i) squares += std::pow(tensor.At(i) - mean, 2);
  return {absl::StrCat(low), absl::StrCat(high), absl::StrCat(mean),
          absl::StrCat(std::sqrt(squares / count))};
}

}  // namespace

std::string TensorsAsJson(const TensorFile& file, bool is_checkpoint) {
  std::vector<std::string> metadata;
  for (const auto& [key, value] : file.metadata) {
    metadata.push_back(JsonText(key) + ": " + JsonText(value));
  }
  std::vector<std::string> tensors;
  for (const auto& [name, tensor] : file.tensors) {
    tensors.push_back("{" + JsonTensorFields(name, tensor.type()) + "}");
  }
  int64_t step = 0;
  const bool has_step = is_checkpoint && absl::SimpleAtoi(file.metadata.at("step"), &step);
  return absl::StrCat("{\n  \"kind\": \"", is_checkpoint ? "checkpoint" : "safetensors", "\",\n",
                      has_step ? absl::StrCat("  \"step\": ", step, ",\n") : "",
                      "  \"metadata\": {", absl::StrJoin(metadata, ", "),
                      "},\n  \"tensors\": ", JsonList(tensors), "\n}\n");
}

std::string TensorsAsTable(const TensorFile& file, bool is_checkpoint, bool with_statistics) {
  std::vector<std::vector<std::string>> metadata = {{"Metadata", "Value"}};
  for (const auto& [key, value] : file.metadata) {
    metadata.push_back({PrintableName(key), PrintableName(value)});
  }
  std::vector<std::vector<std::string>> rows = {{"Tensor", "Type"}};
  if (with_statistics) rows[0].insert(rows[0].end(), {"Least", "Greatest", "Mean", "Deviation"});
  int64_t bytes = 0;
  for (const auto& [name, tensor] : file.tensors) {
    std::vector<std::string>& row = rows.emplace_back();
    if (with_statistics) row = Statistics(tensor);
    row.insert(row.begin(), {PrintableName(name), absl::StrCat(tensor.type())});
    bytes += tensor.type().bytes();
  }
  return absl::StrFormat(
      "%s %d tensors (%.1f MiB).\n\n%s\n\n%s\n",
      is_checkpoint ? "A checkpoint, whose checksum matches, of" : "A safetensors file of",
      file.tensors.size(), bytes / 1048576.0, FormatTable(metadata), FormatTable(rows));
}

}  // namespace belfry::internal
