#include "belfry/formats/safetensors_header.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/escaping.h"
#include "belfry/base/shape.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"

namespace belfry::internal {
namespace {

using Json = nlohmann::json;

// Reads events rather than a tree, which would hide repeated keys and take any nesting. Depth 1 is
// the header, 2 a tensor or the metadata, 3 a list of numbers.
class HeaderReader final : public Json::json_sax_t {
 public:
  absl::StatusOr<SafetensorsHeader> Parse(std::string_view json) && {
    if (!Json::sax_parse(json, this)) return error_;
    return std::move(header_);
  }

  bool start_object(size_t) override {
    if (depth_ >= 2) return Unexpected("an object");
    fields_.clear();
    entry_ = {};
    ++depth_;
    return true;
  }

  bool key(std::string& text) override {
    if (!(depth_ == 1 ? names_ : fields_).insert(text).second) {
      return Fail(Invalid("the header has the key ", Quoted(text), " twice"));
    }
    (depth_ == 1 ? name_ : field_) = std::move(text);
    return true;
  }

  bool end_object() override {
    if (--depth_ == 0 || InMetadata()) return true;
    if (entry_.dtype.empty() || !fields_.contains("shape") || entry_.offsets.size() != 2) {
      return Fail(Invalid("tensor ", Quoted(name_), " needs a dtype, a shape and two offsets"));
    }
    header_.entries[name_] = std::move(entry_);
    return true;
  }

  bool start_array(size_t) override {
    if (depth_ != 2 || InMetadata() || (field_ != "shape" && field_ != "data_offsets")) {
      return Unexpected("a list");
    }
    ++depth_;
    return true;
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ != 2 || (!InMetadata() && field_ != "dtype")) return Unexpected("a string");
    (InMetadata() ? header_.metadata[field_] : entry_.dtype) = std::move(text);
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (depth_ != 3 || value > std::numeric_limits<int64_t>::max()) return Unexpected("a number");
    std::vector<int64_t>& list = field_ == "shape" ? entry_.shape : entry_.offsets;
    if (list.size() == kMaxRank) return Unexpected(absl::StrCat("over ", kMaxRank, " numbers"));
    list.push_back(static_cast<int64_t>(value));
    return true;
  }

  bool null() override { return (depth_ == 1 && InMetadata()) || Unexpected("null"); }
  bool boolean(bool) override { return Unexpected("a boolean"); }
  bool number_integer(int64_t) override { return Unexpected("a negative number"); }
  bool number_float(double, const std::string&) override { return Unexpected("a fraction"); }
  bool binary(Json::binary_t&) override { return Unexpected("binary data"); }

  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    return Fail(Invalid("the header is not valid JSON at its byte ", position));
  }

 private:
  bool InMetadata() const { return name_ == kMetadataKey; }

  bool Unexpected(std::string_view what) {
    return Fail(Invalid("the header's entry ", Quoted(name_), " has ", what, " where none belongs",
                        InMetadata() ? "; metadata values are strings" : ""));
  }

  bool Fail(absl::Status error) {
    error_ = std::move(error);
    return false;
  }

  SafetensorsHeader header_;
  SafetensorsHeader::Entry entry_;
  int depth_ = 0;
  std::string name_;
  std::string field_;
  std::set<std::string> names_;
  std::set<std::string> fields_;
  absl::Status error_;
};

}  // namespace

absl::StatusOr<SafetensorsHeader> ParseSafetensorsHeader(std::string_view json) {
  // The JSON parser would take a NUL for the end.
  if (!json.starts_with('{') || json.find('\0') != std::string_view::npos) {
    return Invalid("it is not a safetensors file: its header is not a JSON object");
  }
  return HeaderReader().Parse(json);
}

absl::StatusOr<std::string> JsonString(std::string_view text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    return Invalid("the text \"", absl::CHexEscape(text.substr(0, 100)), "\" is not UTF-8");
  }
}

}  // namespace belfry::internal
