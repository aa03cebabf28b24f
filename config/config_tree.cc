#include "belfry/config/config_tree.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"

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

// A path may hold any bytes, but YAML's text only characters, and not all of those.
bool SurvivesAsText(const std::string& text) {
  YAML::Emitter out;
  out << YAML::DoubleQuoted << text;
  return YAML::Load(out.c_str()).Scalar() == text;
}

void EmitText(const std::string& text, YAML::Emitter& out) {
  if (IsPlainWord(text)) {
    out << text;
  } else if (SurvivesAsText(text)) {
    out << YAML::DoubleQuoted << text;
  } else {
    out << YAML::Binary(reinterpret_cast<const unsigned char*>(text.data()), text.size());
  }
}

void Emit(const ConfigNode& node, YAML::Emitter& out) {
  if (node.kind == Kind::kNull) {
    out << YAML::LowerNull << YAML::Null;
  } else if (node.kind == Kind::kScalar && node.quoted) {
    EmitText(node.text, out);
  } else if (node.kind == Kind::kScalar) {
    out << node.text;
  } else if (node.kind == Kind::kList) {
    out << YAML::Flow << YAML::BeginSeq;
    for (const ConfigNode& item : node.children) Emit(item, out);
    out << YAML::EndSeq;
  } else {
    out << (node.children.empty() ? YAML::Flow : YAML::Block) << YAML::BeginMap;
    for (const ConfigNode& child : node.children) {
      // A key on its value's line has at most 1,024 characters, and an escape takes up to six.
      if (child.key.size() > 1000 / 6) out << YAML::LongKey;
      EmitText(child.key, out);
      Emit(child, out);
    }
    out << YAML::EndMap;
  }
}

std::string OnOneLine(const ConfigNode& node) {
  if (node.kind == Kind::kNull) return "null";
  if (node.kind == Kind::kScalar) return node.text;
  if (node.kind == Kind::kSection) return "{}";
  std::vector<std::string> items;
  for (const ConfigNode& item : node.children) items.push_back(OnOneLine(item));
  return "[" + absl::StrJoin(items, ", ") + "]";
}

void Flatten(const ConfigNode& section, const std::string& prefix,
             std::map<std::string, std::string>& values) {
  for (const ConfigNode& child : section.children) {
    if (child.kind == Kind::kSection) {
      Flatten(child, prefix + child.key + ".", values);
    } else {
      values[prefix + child.key] = OnOneLine(child);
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
  YAML::Emitter out;
  Emit(root, out);
  return std::string(out.c_str()) + "\n";
}

std::map<std::string, std::string> FlattenConfig(const ConfigNode& root) {
  std::map<std::string, std::string> values;
  Flatten(root, "", values);
  return values;
}

}  // namespace belfry::internal
