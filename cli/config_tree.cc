#include "belfry/cli/config_tree.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace belfry::internal {
namespace {

using Kind = ConfigNode::Kind;

// Whether every YAML reader takes `text` without quotes for that text.
bool IsPlainWord(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(text);
  for (const char* special : {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}) {
    if (lower == special) return false;
  }
  return !text.empty() && (absl::ascii_isalpha(text[0]) || text[0] == '/') &&
         std::ranges::all_of(text, [](char c) {
           return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.' || c == '/';
         });
}

std::string YamlText(std::string_view text) {
  if (IsPlainWord(text)) return std::string(text);
  std::string quoted = "\"";
  for (const char c : text) {
    if (absl::ascii_iscntrl(c)) {
      absl::StrAppendFormat(&quoted, "\\x%02x", c);
    } else {
      if (c == '"' || c == '\\') quoted += '\\';
      quoted += c;
    }
  }
  // As they are, the reader would drop the first and may refuse the second.
  return absl::StrReplaceAll(quoted, {{"\ufeff", "\\ufeff"}, {"\u00a0", "\\u00a0"}}) + "\"";
}

std::string OnOneLine(const ConfigNode& node, bool as_yaml) {
  if (node.kind == Kind::kNull) return "null";
  if (node.kind == Kind::kScalar) return as_yaml && node.quoted ? YamlText(node.text) : node.text;
  if (node.kind == Kind::kSection) return "{}";
  std::vector<std::string> items;
  for (const ConfigNode& item : node.children) items.push_back(OnOneLine(item, as_yaml));
  return "[" + absl::StrJoin(items, ", ") + "]";
}

void AppendSection(const ConfigNode& section, const std::string& indent, std::string& yaml) {
  for (const ConfigNode& child : section.children) {
    absl::StrAppend(&yaml, indent, YamlText(child.key), ":");
    if (child.kind == Kind::kSection && !child.children.empty()) {
      yaml += "\n";
      AppendSection(child, indent + "  ", yaml);
    } else {
      absl::StrAppend(&yaml, " ", OnOneLine(child, /*as_yaml=*/true), "\n");
    }
  }
}

void Flatten(const ConfigNode& section, const std::string& prefix,
             std::map<std::string, std::string>& values) {
  for (const ConfigNode& child : section.children) {
    if (child.kind == Kind::kSection) {
      Flatten(child, prefix + child.key + ".", values);
    } else {
      values[prefix + child.key] = OnOneLine(child, /*as_yaml=*/false);
    }
  }
}

}  // namespace

ConfigNode* ConfigNode::Find(std::string_view child_key) {
  const auto found = std::ranges::find(children, child_key, &ConfigNode::key);
  return kind != Kind::kSection || found == children.end() ? nullptr : &*found;
}

ConfigNode& ConfigNode::Child(std::string_view child_key) {
  kind = Kind::kSection;
  ConfigNode* found = Find(child_key);
  return found != nullptr ? *found : children.emplace_back(Kind::kNull, std::string(child_key));
}

std::string FormatYaml(const ConfigNode& root) {
  std::string yaml;
  AppendSection(root, "", yaml);
  return yaml;
}

std::map<std::string, std::string> FlattenConfig(const ConfigNode& root) {
  std::map<std::string, std::string> values;
  Flatten(root, "", values);
  return values;
}

}  // namespace belfry::internal
