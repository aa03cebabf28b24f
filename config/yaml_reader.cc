// Builds ConfigNodes from yaml-cpp's events, which unlike its nodes let us count as we go.
#include <yaml-cpp/binary.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <set>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/config_tree.h"
#include "belfry/data/text_file.h"

namespace belfry::internal {
namespace {

using Kind = ConfigNode::Kind;

constexpr int64_t kMaxFileBytes = int64_t{1} << 20;
constexpr int64_t kMaxExpandedBytes = int64_t{4} << 20;
constexpr int64_t kMaxValues = 20'000;
constexpr size_t kMaxDepth = 16;

// yaml-cpp turns the escapes \N and \_ into one byte each, without the first of their UTF-8 form.
std::string MendEscapes(std::string_view scalar) {
  std::string text;
  int awaited = 0;  // Bytes of the current character.
  for (const char c : scalar) {
    const int leading_ones = std::countl_one(static_cast<uint8_t>(c));
    if (leading_ones == 1 && awaited == 0) text += '\xc2';
    awaited = std::max((leading_ones == 1 ? awaited : leading_ones) - 1, 0);
    text += c;
  }
  return text;
}

class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(std::string source, bool with_lines)
      : source_(std::move(source)), with_lines_(with_lines) {}

  ConfigNode TakeRoot() { return std::move(root_); }
  std::string Origin(const YAML::Mark& mark) const {
    return with_lines_ && !mark.is_null() ? absl::StrCat(source_, ":", mark.line + 1) : source_;
  }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Open({}, mark, anchor);
    Close();
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    ConfigNode node{.kind = Kind::kScalar, .text = MendEscapes(value), .quoted = tag == "!"};
    if (tag == "tag:yaml.org,2002:binary") {
      const std::vector<unsigned char> bytes = YAML::DecodeBase64(value);
      if (bytes.empty()) throw YAML::Exception(mark, "what follows !!binary is not base64");
      node.text.assign(bytes.begin(), bytes.end());
      node.quoted = true;
    }
    Open(std::move(node), mark, anchor);
    Close();
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::Exception(mark, "an alias stands for itself");
    Open(found->second, mark, YAML::NullAnchor);
    Close();
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    Open({.kind = Kind::kList}, mark, anchor);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    Open({.kind = Kind::kSection}, mark, anchor);
  }
  void OnMapEnd() override { Close(); }

 private:
  struct Level {
    ConfigNode node;
    YAML::Mark mark;
    YAML::anchor_t anchor;
    std::optional<ConfigNode> key;  // That waits for its value.
    std::set<std::string> keys;
    std::vector<ConfigNode> merged;  // By "<<", for the keys that the section lacks at its end.
  };

  void Count(const ConfigNode& node, size_t depth, const YAML::Mark& mark) {
    if (depth > kMaxDepth) throw YAML::Exception(mark, "it is nested past the limit of 16 levels");
    bytes_ += std::ssize(node.key) + std::ssize(node.text);
    if (++values_ > kMaxValues || bytes_ > kMaxExpandedBytes) {
      throw YAML::Exception(mark, "it is past the limit of 20,000 values or 4 MiB, with aliases");
    }
    for (const ConfigNode& child : node.children) Count(child, depth + 1, mark);
  }

  void Open(ConfigNode node, const YAML::Mark& mark, YAML::anchor_t anchor) {
    Count(node, open_.size(), mark);
    node.origin = Origin(mark);
    open_.push_back({std::move(node), mark, anchor});
  }

  void Close() {
    Level level = std::move(open_.back());
    open_.pop_back();
    for (ConfigNode& child : level.merged) {
      if (level.keys.insert(child.key).second) level.node.children.push_back(std::move(child));
    }
    if (level.anchor != YAML::NullAnchor) anchors_[level.anchor] = level.node;
    if (!open_.empty()) {
      Add(std::move(level.node), level.mark, open_.back());
    } else if (root_.kind == Kind::kNull) {
      root_ = std::move(level.node);
    } else if (level.node.kind != Kind::kNull) {
      throw YAML::Exception(level.mark, "a second document begins here; there can be only one");
    }
  }

  static bool IsMergeKey(const ConfigNode& key) { return key.text == "<<" && !key.quoted; }

  static void Add(ConfigNode node, const YAML::Mark& mark, Level& parent) {
    if (parent.node.kind == Kind::kList) return parent.node.children.push_back(std::move(node));
    if (!parent.key) {
      if (node.kind != Kind::kScalar) throw YAML::Exception(mark, "a key must be text");
      if (!IsMergeKey(node) && !parent.keys.insert(node.text).second) {
        throw YAML::Exception(mark, absl::StrCat("the key ", Quoted(node.text), " is also at ",
                                                 parent.node.Find(node.text)->origin));
      }
      parent.key = std::move(node);
      return;
    }
    node.key = parent.key->text;
    node.origin = parent.key->origin;
    const bool merges = IsMergeKey(*parent.key);
    parent.key.reset();
    if (!merges) return parent.node.children.push_back(std::move(node));
    for (const ConfigNode& section : node.kind == Kind::kList ? node.children : std::vector{node}) {
      if (section.kind != Kind::kSection) throw YAML::Exception(mark, "<< merges only sections");
      parent.merged.insert(parent.merged.end(), section.children.begin(), section.children.end());
    }
  }

  std::string source_;
  bool with_lines_;
  ConfigNode root_;
  std::vector<Level> open_;
  std::map<YAML::anchor_t, ConfigNode> anchors_;
  int64_t values_ = 0;
  int64_t bytes_ = 0;
};

absl::StatusOr<ConfigNode> ParseYaml(const std::string& text, const std::string& source,
                                     bool with_lines) {
  TreeBuilder builder(source, with_lines);
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    const bool is_syntax = dynamic_cast<const YAML::ParserException*>(&error) != nullptr;
    return Invalid(builder.Origin(error.mark), is_syntax ? ": this is not YAML: " : ": ",
                   error.msg);
  }
  return builder.TakeRoot();
}

// For what copying from a page leaves. yaml-cpp takes some such lines for keys of another section,
// and blames others on a later line.
absl::Status CheckLines(std::string_view text, const std::string& source) {
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const std::string_view rest = absl::StripLeadingAsciiWhitespace(line);
    if (rest.empty() || rest.starts_with('#')) continue;
    if (line.find('\t') < line.size() - rest.size() || rest.starts_with("\u00a0")) {
      return Invalid(source, ":", number, ": YAML is indented with spaces, but this line has a ",
                     rest.starts_with("\u00a0") ? "no-break space" : "tab");
    }
    const size_t colon = rest.find_first_of(":\"'");
    if (colon != std::string_view::npos && rest.substr(colon).starts_with(":\u00a0")) {
      return Invalid(source, ":", number, ": a no-break space follows the colon; type a plain one");
    }
    if (line.starts_with("```")) {
      return Invalid(source, ":", number, ": this is a Markdown fence; delete the lines with ```");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ConfigNode> ReadConfigFile(const std::filesystem::path& path) {
  BELFRY_ASSIGN_OR_RETURN(const std::string text, ReadConfigText(path));
  return ParseConfig(text, path.string());
}

absl::StatusOr<std::string> ReadConfigText(const std::filesystem::path& path) {
  return ReadTextFile(path, kMaxFileBytes);
}

absl::StatusOr<ConfigNode> ParseConfig(const std::string& text, const std::string& source) {
  if (std::ssize(text) > 3 * kMaxFileBytes) return Invalid(source, " is past the limit of 1 MiB");
  BELFRY_RETURN_IF_ERROR(CheckLines(text, source));
  BELFRY_ASSIGN_OR_RETURN(ConfigNode root, ParseYaml(text, source, /*with_lines=*/true));
  if (root.kind == Kind::kNull) return Invalid(source, " is empty");
  if (root.kind != Kind::kSection) {
    return Invalid(root.origin, ": a configuration is lines of \"key: value\", with a space after ",
                   "the colon");
  }
  root.origin = source;
  return root;
}

absl::Status ApplyOverride(const Override& setting, ConfigNode& root) {
  const auto& [path, text, origin, verbatim] = setting;
  if (verbatim && text.empty()) return Invalid(origin, " needs a value");
  const std::vector<std::string_view> keys = absl::StrSplit(path, '.');
  if (keys.size() > kMaxDepth || std::ranges::count(keys, "") > 0) {
    return Invalid(origin, ": ", Quoted(path), " is no path of keys, such as data.workers");
  }
  ConfigNode value{.kind = Kind::kScalar, .text = text};
  if (!verbatim && (text.find_first_of("[{\"'") == 0 || text.empty() || text == "null")) {
    BELFRY_ASSIGN_OR_RETURN(value, ParseYaml(value.text, origin, /*with_lines=*/false));
  }
  ConfigNode* node = &root;
  for (const std::string_view key : keys) {
    if (node->kind != Kind::kSection && node->kind != Kind::kNull) {
      return Invalid(origin, ": ", Quoted(node->key), " is a value, not a section");
    }

    node = &node->Child(key);
    if (node->origin.empty()) node->origin = origin;
  }
  // Emptying a key of the file is how to be rid of one that no longer applies.
  value.was_read = value.kind == Kind::kNull && node->kind != Kind::kNull;
  value.key = node->key;
  value.origin = origin;
  *node = std::move(value);
  return absl::OkStatus();
}

}  // namespace belfry::internal
