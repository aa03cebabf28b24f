// A recorded run of a few training steps. README.md describes its files.
#ifndef BELFRY_TESTS_REFERENCE_CASE_H_
#define BELFRY_TESTS_REFERENCE_CASE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"
#include "belfry/trainers/optimizer.h"

namespace belfry::replay {

using NamedTensors = std::map<std::string, Tensor>;

// What case.json says.
struct Settings {
  std::string model;
  std::string trainer;
  int towers = 1;
  int64_t batch = 0;  // For each tower.
  int64_t steps = 0;
  int64_t side = 0;
  int64_t channels = 0;
  int64_t filters = 0;
  int64_t kernel = 0;
  bool sync_bn = false;
  int64_t z = 0;   // Of a GAN.
  int bits_w = 0;  // Of dorefa.
  int bits_a = 0;
  OptimizerPtr optimizer;
  std::string device_kind = "cpu";  // No key sets it.
};

struct Case {
  Settings settings;
  NamedTensors start;
  NamedTensors batches;
};

// Logs the keys that mean nothing to it.
absl::StatusOr<Settings> ParseSettings(std::string_view json);

// Never reads the expected result.
absl::StatusOr<Case> ReadCase(const std::filesystem::path& folder);

}  // namespace belfry::replay

#endif  // BELFRY_TESTS_REFERENCE_CASE_H_
