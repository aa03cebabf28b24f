#include "belfry/graph/graph_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <utf8_range.h>

#include <algorithm>

#include "absl/crc/crc32c.h"
#include "absl/strings/strip.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"
#include "belfry/graph/graph_proto.h"

namespace belfry {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{1} << 30;  // Protobuf itself fails silently at 2 GiB.
constexpr int kMaxTextNesting = 16;
constexpr char kBinaryStart = 0x08;  // The tag of format_version, which no text starts with.

enum class Seal { kCheck, kIgnore };

uint32_t Checksum(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

absl::Status TooLarge() {
  return Invalid("the graph is larger than the limit of 1 GiB; keep big tensors in variables, not ",
                 "in constants");
}

absl::Status Damaged(std::string_view why) {
  return absl::DataLossError(absl::StrCat("not a graph, or a damaged one: ", why));
}

absl::Status CheckVersion(uint32_t version) {
  if (version == 0) return Damaged("it has no format version");
  if (version <= kGraphFormatVersion) return absl::OkStatus();
  return Invalid("the graph has the format version ", version, ", and this Belfry reads up to ",
                 kGraphFormatVersion, "; it is damaged, or needs a newer Belfry");
}

class FirstError final : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int /*column*/, std::string_view message) override {
    if (text.empty()) text = absl::StrCat("line ", line + 1, ": ", message);
  }

  std::string text;
};

absl::Status StaleSeal(std::string_view why) {
  return Damaged(absl::StrCat(why, ". If you edited it, run `belfry seal` on it, or delete its ",
                              "length and crc32c"));
}

absl::StatusOr<proto::GraphDef> ParseBinary(std::string_view content, Seal seal) {
  proto::SealedGraphFile file;
  if (!file.ParseFromString(content)) return Damaged("it is cut short or does not parse");
  BELFRY_RETURN_IF_ERROR(CheckVersion(file.format_version()));
  file.DiscardUnknownFields();
  const bool is_sealed = seal == Seal::kCheck && (file.has_length() || file.has_crc32c());
  const bool is_whole = is_sealed ? file.has_length() && file.has_crc32c() : !file.graph().empty();
  if (!is_whole || file.ByteSizeLong() != content.size()) {
    return Damaged("it is cut short, or has fields that no graph has");
  }
  if (is_sealed && file.length() != file.graph().size()) {
    return StaleSeal("its length is not the one that it states");
  }
  if (is_sealed && file.crc32c() != Checksum(file.graph())) {
    return StaleSeal("its checksum does not match");
  }
  proto::GraphDef definition;
  if (!definition.ParseFromString(file.graph())) return Damaged("it does not parse");
  return definition;
}

absl::StatusOr<proto::GraphDef> ParseText(std::string_view content, Seal seal) {
  absl::ConsumePrefix(&content, "\xEF\xBB\xBF");
  const std::string_view valid =
      content.substr(0, utf8_range_ValidPrefix(content.data(), content.size()));
  if (valid.size() < content.size()) {
    return Damaged(
        absl::StrCat("line ", std::ranges::count(valid, '\n') + 1, " is not UTF-8 text"));
  }
  google::protobuf::TextFormat::Parser parser;
  FirstError error;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxTextNesting);
  proto::GraphFile file;
  const bool parsed = parser.ParseFromString(content, &file);
  if (parsed || file.format_version() > 0)
    BELFRY_RETURN_IF_ERROR(CheckVersion(file.format_version()));
  if (!parsed) return Damaged(error.text);
  if (!file.has_graph()) return Damaged("it is cut short");
  if (seal == Seal::kCheck && (file.has_length() || file.has_crc32c())) {
    const std::string bytes = file.graph().SerializeAsString();
    if (file.length() != bytes.size() || file.crc32c() != Checksum(bytes)) {
      return StaleSeal("its checksum does not match");
    }
  }
  return std::move(*file.mutable_graph());
}

absl::StatusOr<Graph> Parse(std::string_view content, const OpTable& ops, Seal seal) {
  if (content.size() > kMaxFileBytes) return TooLarge();
  if (content.empty()) return Damaged("it is empty");
  BELFRY_ASSIGN_OR_RETURN(const proto::GraphDef definition, content[0] == kBinaryStart
                                                                ? ParseBinary(content, seal)
                                                                : ParseText(content, seal));
  return FromGraphDef(definition, ops);
}

}  // namespace

absl::StatusOr<std::string> SerializeGraph(const Graph& graph, GraphFormat format) {
  proto::GraphFile file;
  *file.mutable_graph() = ToGraphDef(graph);
  if (file.ByteSizeLong() > kMaxFileBytes) return TooLarge();
  // The schema has no maps, so its binary form is the same every time.
  std::string content = file.graph().SerializeAsString();
  file.set_format_version(kGraphFormatVersion);
  file.set_length(content.size());
  file.set_crc32c(Checksum(content));
  // A SealedGraphFile leaves out an empty graph, and its size is checked.
  if (content.empty() && format == GraphFormat::kBinary) file.clear_graph();
  const bool written = format == GraphFormat::kText
                           ? google::protobuf::TextFormat::PrintToString(file, &content)
                           : file.SerializeToString(&content);
  if (!written || content.size() > kMaxFileBytes) return TooLarge();
  return content;
}

absl::StatusOr<Graph> ParseGraph(std::string_view content, const OpTable& ops) {
  return Parse(content, ops, Seal::kCheck);
}

absl::Status SealGraph(const std::filesystem::path& path, const OpTable& ops) {
  BELFRY_ASSIGN_OR_RETURN(const std::string edited, internal::ReadFile(path, kMaxFileBytes));
  const absl::StatusOr<Graph> graph = Parse(edited, ops, Seal::kIgnore);
  if (!graph.ok()) return WithContext(graph.status(), path.string());
  const auto format = edited[0] == kBinaryStart ? GraphFormat::kBinary : GraphFormat::kText;
  BELFRY_ASSIGN_OR_RETURN(const std::string sealed, SerializeGraph(*graph, format));
  return internal::WriteFileDurably(path, sealed);
}

absl::Status SaveGraph(const Graph& graph, const std::filesystem::path& path) {
  const auto format = path.extension() == ".pbtxt" ? GraphFormat::kText : GraphFormat::kBinary;
  BELFRY_ASSIGN_OR_RETURN(const std::string content, SerializeGraph(graph, format));
  return internal::WriteFileDurably(path, content);
}

absl::StatusOr<Graph> LoadGraph(const std::filesystem::path& path, const OpTable& ops) {
  BELFRY_ASSIGN_OR_RETURN(const std::string content, internal::ReadFile(path, kMaxFileBytes));
  absl::StatusOr<Graph> graph = ParseGraph(content, ops);
  if (!graph.ok()) return WithContext(graph.status(), path.string());
  return graph;
}

}  // namespace belfry
