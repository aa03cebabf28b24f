// A configuration as a tree of text, to and from YAML.
#ifndef BELFRY_CONFIG_CONFIG_TREE_H_
#define BELFRY_CONFIG_CONFIG_TREE_H_

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace belfry::internal {

// No deeper than 32 levels, so that walking one by recursion is safe.
struct ConfigNode {
  enum class Kind { kNull, kScalar, kList, kSection };

  Kind kind = Kind::kNull;
  std::string key;
  std::string text;  // Of a scalar.
  bool quoted = false;
  std::vector<ConfigNode> children;
  std::string origin;  // As in "run.yaml:12" or "--steps".
  bool was_read = false;

  ConfigNode* Find(std::string_view child_key);
  // Adds a null one if there is none.
  ConfigNode& Child(std::string_view child_key);
};

// One document whose top is a section, of at most 1 MiB, 16 levels, and 20,000 values or 4 MiB
// with aliases expanded. Errors open with the file and line.
absl::StatusOr<ConfigNode> ReadConfigFile(const std::filesystem::path& path);

// Its two halves.
absl::StatusOr<std::string> ReadConfigText(const std::filesystem::path& path);
absl::StatusOr<ConfigNode> ParseConfig(const std::string& text, const std::string& source);

// A value for a key, from the command line.
struct Override {
  std::string path;  // As in "data.workers".
  std::string text;
  std::string origin;
  // Otherwise text that opens with a bracket, a brace or a quote is YAML, and none empties the key.
  bool verbatim = false;
};

absl::Status ApplyOverride(const Override& setting, ConfigNode& root);

std::string FormatYaml(const ConfigNode& root);

// Each value by its path, as text.
std::map<std::string, std::string> FlattenConfig(const ConfigNode& root);

}  // namespace belfry::internal

#endif  // BELFRY_CONFIG_CONFIG_TREE_H_
