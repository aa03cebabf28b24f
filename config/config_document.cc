#include "belfry/config/config_document.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"

namespace belfry::internal {
namespace {

using Kind = ConfigNode::Kind;

constexpr size_t kMaxComplaints = 10;

void ListPaths(const ConfigNode& section, const std::string& prefix,
               std::vector<std::string>& paths) {
  for (const ConfigNode& child : section.children) {
    paths.push_back(prefix + child.key);
    if (child.kind == Kind::kSection) ListPaths(child, prefix + child.key + ".", paths);
  }
}

std::string UnknownKey(const ConfigNode& node, const std::string& path,
                       const std::vector<std::string>& valid) {
  const std::string opening = absl::StrCat(node.origin, ": unknown key ", Quoted(path));
  if (std::ranges::count(valid, path) > 0) {
    return opening + "; in a file, write its parts one below the other, indented";
  }
  // The right key in the wrong section is nearer than any spelling.
  std::vector<std::string> namesakes = valid;
  std::erase_if(namesakes, [&](const std::string& other) {
    return other != node.key && !other.ends_with("." + node.key);
  });
  return absl::StrCat(opening, "; the nearest valid key is ",
                      Quoted(Nearest(path, namesakes.empty() ? valid : namesakes)));
}

void FindUnread(const ConfigNode& section, const std::string& prefix,
                const std::vector<std::string>& valid, std::vector<std::string>& complaints) {
  for (const ConfigNode& child : section.children) {
    if (complaints.size() == kMaxComplaints) return;
    if (!child.was_read) {
      complaints.push_back(UnknownKey(child, prefix + child.key, valid));
    } else if (child.kind == Kind::kSection) {
      FindUnread(child, prefix + child.key + ".", valid, complaints);
    }
  }
}

void MarkAllRead(ConfigNode& node) {
  node.was_read = true;
  for (ConfigNode& child : node.children) MarkAllRead(child);
}

}  // namespace

ConfigNode* ConfigDocument::Find(Path path) {
  ConfigNode* node = &given_;
  for (size_t i = 0; i < path.size() && node != nullptr; ++i) node = node->Find(path[i]);
  return node;
}

ConfigNode* ConfigDocument::Peek(Path path) {
  ConfigNode* node = Find(path);
  return node == nullptr || node->kind == Kind::kNull ? nullptr : node;
}

ConfigNode* ConfigDocument::Take(Path path) {
  if (ConfigNode* node = Find(path)) node->was_read = true;
  return Peek(path);
}

ConfigNode& ConfigDocument::InForce(Path path) {
  ConfigNode* node = &in_force_;
  for (const std::string& key : path) node = &node->Child(key);
  return *node;
}

void ConfigDocument::Refuse(Path path, std::string_view reason) {
  // A key that was not given is blamed on the nearest section that was.
  Path given = path;
  while (Find(given) == nullptr) given = given.first(given.size() - 1);
  if (given.size() == path.size()) IgnoreUnread(path);
  std::string refusal =
      absl::StrCat(Find(given)->origin, ": ", absl::StrJoin(path, "."), " ", reason);
  if (refusals_.size() < kMaxComplaints && std::ranges::count(refusals_, refusal) == 0) {
    refusals_.push_back(std::move(refusal));
  }
}

void ConfigDocument::IgnoreUnread(Path section) {
  if (ConfigNode* node = Find(section)) MarkAllRead(*node);
}

absl::Status ConfigDocument::Check() const {
  std::vector<std::string> valid;
  ListPaths(in_force_, "", valid);
  std::vector<std::string> complaints;
  FindUnread(given_, "", valid, complaints);
  complaints.insert(complaints.end(), refusals_.begin(), refusals_.end());
  return complaints.empty() ? absl::OkStatus() : Invalid(absl::StrJoin(complaints, "\n"));
}

}  // namespace belfry::internal
