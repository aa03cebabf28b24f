#include "belfry/config/config.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "belfry/base/text.h"
#include "belfry/config/config_document.h"

namespace belfry {
namespace {

using internal::ConfigDocument;
using internal::ConfigNode;
using Kind = ConfigNode::Kind;

ConfigNode Scalar(std::string text, bool quoted = false) {
  return {.kind = Kind::kScalar, .text = std::move(text), .quoted = quoted};
}

ConfigNode ToNode(int64_t value) { return Scalar(absl::StrCat(value)); }
ConfigNode ToNode(bool value) { return Scalar(value ? "true" : "false"); }
ConfigNode ToNode(const std::string& value) { return Scalar(value, /*quoted=*/true); }

// Exact, and in a form that YAML 1.1 takes for a number too: 0.0002 and 1.0e-08, but not 2e-04.
ConfigNode ToNode(double value) {
  const bool tame = value == 0 || (std::abs(value) >= 1e-6 && std::abs(value) < 1e15);
  std::array<char, 64> digits{};
  const auto format = tame ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(digits.data(),
                   std::to_chars(digits.data(), digits.data() + digits.size(), value, format).ptr);
  if (std::isfinite(value) && !tame && text.find('.') == std::string::npos) {
    text.insert(text.find('e'), ".0");
  }
  return Scalar(text);
}

template <typename T>
ConfigNode ToNode(const std::vector<T>& values) {
  ConfigNode list{.kind = Kind::kList};
  for (const T& value : values) list.children.push_back(ToNode(value));
  return list;
}

// Each kind of value has a reader: it parses a scalar, and says what it wants.

template <typename T>
struct NumberReader {
  Bounds<T> bounds;

  std::optional<T> Parse(std::string_view text) const {
    const std::string digits = absl::StrReplaceAll(text, {{"_", ""}});
    double number = 0;
    if (!absl::SimpleAtod(digits, &number) || !std::isfinite(number)) return std::nullopt;
    T value{};
    if constexpr (std::is_integral_v<T>) {
      if (!absl::SimpleAtoi(digits, &value)) {
        if (number != std::floor(number) || std::abs(number) > 0x1p53) return std::nullopt;
        value = static_cast<T>(number);  // As in 1e5.
      }
    } else {
      value = number;
    }
    if (value < bounds.low || value > bounds.high) return std::nullopt;
    return value;
  }

  std::string Wanted() const {
    const std::string kind = std::is_integral_v<T> ? "a whole number" : "a number";
    const std::string low = ToNode(bounds.low).text;
    const std::string high = ToNode(bounds.high).text;
    const bool has_low = bounds.low != Bounds<T>().low;
    if (bounds.high == Bounds<T>().high) return has_low ? kind + " of at least " + low : kind;
    return has_low ? kind + " from " + low + " to " + high : kind + " of at most " + high;
  }
};

struct FlagReader {
  std::optional<bool> Parse(std::string_view text) const {
    const std::string lower = absl::AsciiStrToLower(text);
    bool value = lower == "on";
    if (value || lower == "off" || absl::SimpleAtob(lower, &value)) return value;
    return std::nullopt;
  }
  std::string Wanted() const { return "true or false"; }
};

struct TextReader {
  std::optional<std::string> Parse(std::string_view text) const { return std::string(text); }
  std::string Wanted() const { return "text"; }
};

std::string Shown(const ConfigNode& node) {
  if (node.kind == Kind::kScalar) return internal::Quoted(node.text.substr(0, 100));
  if (node.kind == Kind::kNull) return "nothing";
  return node.kind == Kind::kList ? "a list" : "a section";
}

template <typename Reader>
auto ParseNode(const ConfigNode& node, const Reader& reader, ConfigDocument& document,
               ConfigDocument::Path path, std::string_view must) {
  auto value = node.kind == Kind::kScalar ? reader.Parse(node.text) : std::nullopt;
  if (!value) document.Refuse(path, absl::StrCat(must, reader.Wanted(), ", not ", Shown(node)));
  return value;
}

void PutInForce(ConfigNode value, ConfigDocument& document, ConfigDocument::Path path) {
  value.key = path.back();
  document.InForce(path) = std::move(value);
}

template <typename T, typename Reader>
T ReadOne(ConfigDocument& document, ConfigDocument::Path path, T value, const Reader& reader) {
  if (const ConfigNode* given = document.Take(path)) {
    value = ParseNode(*given, reader, document, path, "must be ").value_or(value);
  }
  PutInForce(ToNode(value), document, path);
  return value;
}

std::vector<ConfigNode> Items(const ConfigNode& node) {
  if (node.kind == Kind::kList) return node.children;
  if (node.kind != Kind::kScalar) return {node};
  std::vector<ConfigNode> items;
  if (node.text.empty()) return items;
  for (const std::string_view item : absl::StrSplit(node.text, ',')) {
    items.push_back(Scalar(std::string(absl::StripAsciiWhitespace(item))));
  }
  return items;
}

template <typename T, typename Reader>
std::vector<T> ReadList(ConfigDocument& document, ConfigDocument::Path path, std::vector<T> values,
                        const Reader& reader) {
  if (const ConfigNode* given = document.Take(path)) {
    const std::vector<ConfigNode> items = Items(*given);
    std::vector<T> parsed;
    for (const ConfigNode& item : items) {
      auto value = ParseNode(item, reader, document, path, "must be a list, with each item ");
      if (!value) break;
      parsed.push_back(*std::move(value));
    }
    if (parsed.size() == items.size()) values = std::move(parsed);
  }
  PutInForce(ToNode(values), document, path);
  return values;
}

}  // namespace

std::vector<std::string> Config::PathOf(std::string_view key) const {
  std::vector<std::string> path = path_;
  path.emplace_back(key);
  return path;
}

Config Config::Section(std::string_view key) const {
  Config section = *this;
  section.path_ = PathOf(key);
  const ConfigNode* given = document_->Take(section.path_);
  if (given != nullptr && given->kind != Kind::kSection) {
    Refuse(key, "must be a section of keys, not " + Shown(*given));
  }
  document_->InForce(section.path_).kind = Kind::kSection;
  return section;
}

bool Config::Has(std::string_view key) const { return document_->Peek(PathOf(key)) != nullptr; }

std::optional<int64_t> internal::ParseWholeNumber(std::string_view text) {
  return NumberReader<int64_t>{}.Parse(text);
}

int64_t Config::Integer(std::string_view key, int64_t fallback, Bounds<int64_t> bounds) const {
  return ReadOne(*document_, PathOf(key), fallback, NumberReader<int64_t>{bounds});
}

double Config::Number(std::string_view key, double fallback, Bounds<double> bounds) const {
  return ReadOne(*document_, PathOf(key), fallback, NumberReader<double>{bounds});
}

bool Config::Flag(std::string_view key, bool fallback) const {
  return ReadOne(*document_, PathOf(key), fallback, FlagReader{});
}

std::string Config::Text(std::string_view key, std::string_view fallback) const {
  return ReadOne(*document_, PathOf(key), std::string(fallback), TextReader{});
}

std::string Config::Choice(std::string_view key, const std::vector<std::string>& choices) const {
  std::string fallback = choices.empty() ? "" : choices[0];
  const std::string given = Text(key, fallback);
  for (const std::string& choice : choices) {
    if (absl::AsciiStrToLower(choice) == absl::AsciiStrToLower(given)) {
      PutInForce(ToNode(choice), *document_, PathOf(key));
      return choice;
    }
  }
  Refuse(key, absl::StrCat("must be one of ", absl::StrJoin(choices, ", "), ", not ",
                           Shown(Scalar(given))));
  document_->IgnoreUnread(path_);  // Which of its keys are valid may depend on the choice.
  return fallback;
}

std::vector<int64_t> Config::Integers(std::string_view key, const std::vector<int64_t>& fallback,
                                      Bounds<int64_t> bounds) const {
  return ReadList(*document_, PathOf(key), fallback, NumberReader<int64_t>{bounds});
}

std::vector<double> Config::Numbers(std::string_view key, const std::vector<double>& fallback,
                                    Bounds<double> bounds) const {
  return ReadList(*document_, PathOf(key), fallback, NumberReader<double>{bounds});
}

std::vector<std::string> Config::Texts(std::string_view key,
                                       const std::vector<std::string>& fallback) const {
  return ReadList(*document_, PathOf(key), fallback, TextReader{});
}

std::vector<std::string> Config::Keys() const {
  std::vector<std::string> keys;
  const ConfigNode* given = document_->Peek(path_);
  if (given == nullptr || given->kind != Kind::kSection) return keys;
  for (const ConfigNode& child : given->children) {
    if (child.kind != Kind::kNull) keys.push_back(child.key);
  }
  return keys;
}

void Config::Refuse(std::string_view key, std::string_view reason) const {
  document_->Refuse(PathOf(key), reason);
}

}  // namespace belfry
