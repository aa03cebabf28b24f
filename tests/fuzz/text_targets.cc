// The files that people write: configurations and lists of pictures.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "belfry/config/config.h"
#include "belfry/config/config_document.h"
#include "belfry/data/list_file.h"
#include "belfry/data/text_file.h"
#include "belfry/tests/fuzz/target.h"

namespace belfry::fuzz {
namespace {

using internal::ConfigDocument;
using internal::ConfigNode;

// Adds each seed, which must be ASCII, in UTF-16 too.
Target WithUtf16Seeds(Target target) {
  for (const std::string& seed : std::vector(target.seeds)) {
    std::string& wide = target.seeds.emplace_back("\xff\xfe");
    for (const char c : seed) wide += {c, '\0'};
  }
  return target;
}

// Reads keys of every kind, and gives the configuration in force.
absl::StatusOr<ConfigNode> ReadKeys(const std::filesystem::path& file) {
  BELFRY_ASSIGN_OR_RETURN(ConfigNode given, internal::ReadConfigFile(file));
  ConfigDocument document(std::move(given));
  const Config top(document);
  top.Integer("steps", 10, {0});
  top.Integers("bits", {32}, {1, 32});
  top.Text("name", "");
  top.Texts("devices", {});
  for (const char* key : {"first", "second"}) {
    const Config section = top.Section(key);
    section.Number("rate", 0.5);
    section.Flag("flip", false);
    if (section.Choice("kind", {"plain", "fancy"}) == "fancy") section.Numbers("betas", {0.5});
  }
  const Config free = top.Section("free");
  for (const std::string& key : free.Keys()) free.Text(key, "");
  BELFRY_RETURN_IF_ERROR(document.Check());
  return document.in_force();
}

// A run resumes from the config.yaml that it wrote, so that must read back the same.
bool RunConfig(const std::string& input, const Scratch& folder) {
  const absl::StatusOr<ConfigNode> first = ReadKeys(folder.Write("given.yaml", input));
  if (!first.ok()) return false;
  const std::string yaml = FormatYaml(*first);
  const absl::StatusOr<ConfigNode> second = ReadKeys(folder.Write("config.yaml", yaml));
  Require(second.ok(), "what was in force is refused: " + MessageOf(second));
  Require(FlattenConfig(*first) == FlattenConfig(*second),
          "what was in force reads back otherwise:\n" + yaml + "---\n" + FormatYaml(*second));
  return true;
}

// The reader opens the files that a list names. A path that is absolute or leads upwards has a
// slash that follows no letter or digit.
bool MayNameOutsideFiles(std::string_view text) {
  char previous = '\n';
  return std::ranges::any_of(text, [&](char c) {
    return !absl::ascii_isalnum(std::exchange(previous, c)) && (c == '/' || c == '\\');
  });
}

bool RunList(const std::string& input, const Scratch& folder) {
  if (!std::filesystem::exists(folder / "data")) {
    for (const char* name :
         {"data/cats/1.png", "data/dogs/my dog.png", "data/bare", "data/#2.png"}) {
      folder.Write(name, "\x89PNG\r\n\x1a\n");
    }
  }
  const std::filesystem::path file = folder.Write("data/list", input);
  if (MayNameOutsideFiles(internal::ReadTextFile(file, INT32_MAX).value_or(""))) return false;
  const bool has_paths = internal::ReadListFile(file, /*with_labels=*/false).ok();
  const auto list = internal::ReadListFile(file, /*with_labels=*/true);
  if (!list.ok()) return false;
  Require(has_paths, "a list is refused only without its labels");
  const auto& [labels, names] = list->files.labels;
  Require(labels.empty() || labels.size() == list->files.paths.size(),
          "the labels are not one for each path");
  const int64_t classes = names.empty() ? internal::kMaxLabel + 1 : std::ssize(names);
  for (const int32_t label : labels) {
    Require(label >= 0 && label < classes, absl::StrCat("the label ", label, " is out of range"));
  }
  return true;
}

}  // namespace

Target ConfigTarget() {
  return WithUtf16Seeds({
      .seeds = {"steps: 100_000\nbits: [1, 2, 4]\nname: run\ndevices: cpu:0,cpu:1\n",
                "first: &a\n  rate: 2e-4\n  flip: yes\nsecond:\n  <<: *a\n  kind: Fancy\n",
                "second:\n  kind: fancy\n  betas:\n  - 0.5\n  - 0.999\n",
                R"({"steps": 1e5, "name": "a\tb \u00fc", "free": {"x y": 'it''s', "z": ""}})",
                "# Comment\n---\nname: |\n  two\n  lines\n...\n",
                "free:\n  ? key\n  : >-\n    folded\n",
                "free: {a: &x one, b: *x}\ndevices: [*x, \"two\"]\nfirst: {<<: [{rate: 1}]}\n"},
      .dictionary = {"&a ",  "*a",     "<<: ",      "!!str ", "- ",   ": ",       "? ",
                     "[",    "]",      "{",         "}",      ",",    "\"",       "'",
                     "\n  ", "\t",     "\r",        "---\n",  "null", "~",        "%YAML 1.2\n",
                     "\\0",  "\\x80",  "\\ufeff",   "\\N",    "\\_",  "\xc2\xa0", "\xef\xbb\xbf",
                     "```",  "\"<<\"", "%TAG ! a\n"},
      .run = RunConfig,
  });
}

Target ListTarget() {
  return WithUtf16Seeds({
      .seeds = {"path,label\ncats/1.png,cat\ndogs/my dog.png,dog\n",
                "cats/1.png 0\r\ndogs/my dog.png 1\r\nabsent.jpg 2.0\r\n",
                "Title\n# Comment\n\nid;class;file;size\n1;\"a \"\"b\"\"\";cats\\1.png;3,5\n",
                "bare\t7\n#2.png\t3.00e+00\n", "'cats/1.png'|Cat\n'a|b.jpeg'|cat\n",
                "cats/1.png\ndogs/my dog.png\n"},
      .dictionary = {",", ";", "|", "\t", " ", "\"", "'", "#", "\r", "\x1a", ".jpg", "n/a",
                     "unnamed: 0", "1,000", "\xc2\xa0", "\xef\xbb\xbf"},
      .run = RunList,
  });
}

}  // namespace belfry::fuzz
