#include "belfry/jobs/stored_config.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "belfry/base/text.h"
#include "belfry/jobs/job_keys.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

// Told apart from a pattern such as "/W$" by its key, or else by its being on the disk.
bool IsAbsolutePath(std::string_view key, const std::string& text) {
  if (!text.starts_with('/') || key.ends_with("pattern") || key == "exclude" || key == "freeze")
    return false;
  std::error_code error;
  return key.ends_with("path") || key.ends_with("file") || key.ends_with("folder") ||
         key.ends_with("dir") || (text.size() > 1 && fs::exists(text, error));
}

std::string LastPart(std::string_view path) {
  return (fs::path(path) / "").lexically_normal().parent_path().filename();
}

void ShortenPaths(ConfigNode& node, std::string_view key) {
  if (IsAbsolutePath(key, node.text)) node.text = LastPart(node.text);
  for (ConfigNode& child : node.children) ShortenPaths(child, child.key.empty() ? key : child.key);
}

// Gives each value of `node` that stands for an absolute path in `local` that path.
void LengthenPaths(ConfigNode& node, const ConfigNode& local, std::string_view key, bool is_own) {
  if (!node.text.empty() && IsAbsolutePath(key, local.text) &&
      (is_own || LastPart(local.text) == LastPart(node.text))) {
    node.text = local.text;
  }
  for (size_t i = 0; i < node.children.size(); ++i) {
    ConfigNode& child = node.children[i];
    const size_t at = child.key.empty()
                          ? i
                          : std::ranges::find(local.children, child.key, &ConfigNode::key) -
                                local.children.begin();
    if (at >= local.children.size()) continue;
    LengthenPaths(child, local.children[at], child.key.empty() ? key : child.key, is_own);
  }
}

std::map<std::string, std::string> FlattenShortened(ConfigNode config) {
  return FlattenConfig(WithShortPaths(std::move(config)));
}

// The reader does not keep which values were text, and any reader takes a quoted number.
void QuoteAllButNumbers(ConfigNode& node) {
  double number = 0;
  node.quoted =
      !absl::SimpleAtod(node.text, &number) && node.text != "true" && node.text != "false";
  for (ConfigNode& child : node.children) QuoteAllButNumbers(child);
}

}  // namespace

ConfigNode WithShortPaths(ConfigNode config) {
  ShortenPaths(config, "");
  return config;
}

ConfigNode WithLocalPaths(ConfigNode stored, const fs::path& graph_file) {
  const absl::StatusOr<ConfigNode> local = ReadConfigFile(graph_file.parent_path() / kConfigName);
  std::error_code error;
  const bool is_own = graph_file.filename() == kGraphName &&
                      fs::exists(graph_file.parent_path() / "log.txt", error);
  if (local.ok()) LengthenPaths(stored, *local, "", is_own);
  return stored;
}

void KeepStoredKeys(const StoredJob& stored, std::vector<std::string> section,
                    ConfigDocument& document) {
  const ConfigNode* node = &stored.config;
  for (const std::string& part : section) {
    const auto found = std::ranges::find(node->children, part, &ConfigNode::key);
    if (found == node->children.end()) return;
    node = &*found;
  }
  for (const ConfigNode& key : node->children) {
    if (std::ranges::count(document.InForce(section).children, key.key, &ConfigNode::key) > 0 ||
        (!section.empty() && key.key == "plateau")) {
      continue;
    }
    section.push_back(key.key);
    const ConfigNode* const given = document.Peek(section);
    QuoteAllButNumbers(document.InForce(section) = given != nullptr ? *given : key);
    document.IgnoreUnread(section);
    section.pop_back();
  }
}

void HoldToStoredConfig(const StoredJob& stored, ConfigDocument& document) {
  KeepStoredKeys(stored, {}, document);
  const std::map<std::string, std::string> now = FlattenShortened(document.in_force());
  std::map<std::string, std::string> built_in = FlattenShortened(stored.config);
  built_in.merge(FlattenShortened(stored.defaults));
  for (const auto& [key, was] : built_in) {
    const auto found = now.find(key);
    if (IsOutsideTheGraph(key) || (found != now.end() && found->second == was)) continue;
    document.Refuse(
        std::vector<std::string>(absl::StrSplit(key, '.')),
        absl::StrCat("is built into the graph as ", Quoted(was),
                     "; only its model can change it, with trainer.stored_graph false"));
  }
}

}  // namespace belfry::internal
