// Small pictures, and flows as text.
#ifndef BELFRY_TESTS_DATA_SAMPLES_H_
#define BELFRY_TESTS_DATA_SAMPLES_H_

#include <string>
#include <vector>

#include "belfry/base/log.h"
#include "belfry/data/dataset.h"
#include "belfry/formats/image.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry {

inline const DatasetOptions kTestSplit = {.split = DataSplit::kTest};

inline std::string Png(int shade) { return Must(EncodePng(Tensor::Full(kU8, {2, 3, 1}, shade))); }

// For each sample the first values of its components, as in "10/1", or why it is skipped.
inline std::vector<std::string> Describe(const DataFlow& flow) {
  std::vector<std::string> samples;
  for (int64_t i = 0; i < flow.size(); ++i) {
    const FlowEntry entry = Must(flow.Get(i));
    std::string& text = samples.emplace_back();
    for (const Tensor& tensor : entry.value.value_or(Datapoint())) {
      absl::StrAppend(&text, text.empty() ? "" : "/", tensor.At(0));
    }
    for (const auto& [name, reason] : entry.skipped) {
      absl::StrAppend(&text, std::filesystem::path(name).filename().string(), ": ", reason);
    }
  }
  return samples;
}

inline std::vector<std::string> Samples(const std::filesystem::path& path,
                                        const DatasetOptions& options = {}) {
  return Describe(Must(OpenDataset(path, options)).samples);
}

// All that is logged while it lives.
struct Logged {
  std::string text;
  LogCapture capture{[this](std::string_view message) { absl::StrAppend(&text, message, "\n"); }};
};

}  // namespace belfry

#endif  // BELFRY_TESTS_DATA_SAMPLES_H_
