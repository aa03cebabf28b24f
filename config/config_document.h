// What stands behind a Config: the keys that were given, those in force, and the complaints.
#ifndef BELFRY_CONFIG_CONFIG_DOCUMENT_H_
#define BELFRY_CONFIG_CONFIG_DOCUMENT_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "belfry/config/config_tree.h"

namespace belfry::internal {

// As Config::Integer reads a value, for a section whose keys are numbers.
std::optional<int64_t> ParseWholeNumber(std::string_view text);

class ConfigDocument {
 public:
  using Path = std::span<const std::string>;

  explicit ConfigDocument(ConfigNode given) : given_(std::move(given)) {}

  // Null if it was not given, or was given empty.
  ConfigNode* Peek(Path path);
  // The same, and counts it as read.
  ConfigNode* Take(Path path);
  // Creates it if need be.
  ConfigNode& InForce(Path path);
  const ConfigNode& in_force() const { return in_force_; }

  void Refuse(Path path, std::string_view reason);
  // Spares the keys of a section the complaint that nothing read them.
  void IgnoreUnread(Path section);

  // Fails for each refusal, and for each key that nothing has read.
  absl::Status Check() const;

 private:
  ConfigNode* Find(Path path);

  ConfigNode given_;
  ConfigNode in_force_{.kind = ConfigNode::Kind::kSection};
  std::vector<std::string> refusals_;
};

}  // namespace belfry::internal

#endif  // BELFRY_CONFIG_CONFIG_DOCUMENT_H_
