// Graph files in both forms. One that loads must also save, load again and run.
#include <google/protobuf/text_format.h>

#include "absl/crc/crc32c.h"
#include "absl/log/globals.h"
#include "belfry/graph/graph_file.h"
#include "belfry/ops/registry.h"
#include "belfry/tests/fuzz/graph_mutator.h"
#include "belfry/tests/fuzz/graph_runner.h"
#include "belfry/tests/fuzz/graph_seeds.h"
#include "belfry/tests/fuzz/target.h"

namespace belfry::fuzz {
namespace {

constexpr char kBinaryStart = 0x08;
// In a binary file: after the version, the length, the checksum and the graph's tag.
constexpr size_t kGraphLengthAt = 2 + 9 + 5 + 1;
constexpr size_t kMaxTextSeedBytes = 1000;  // In binary form. Text parses slowly.

std::string BinaryFile(std::string_view graph) {
  proto::SealedGraphFile file;
  file.set_format_version(kGraphFormatVersion);
  file.set_length(graph.size());
  file.set_crc32c(static_cast<uint32_t>(absl::ComputeCrc32c(graph)));
  file.set_graph(graph);
  return file.SerializeAsString();
}

// Without a length or a checksum, as if edited by hand.
std::string TextFile(const proto::GraphDef& graph) {
  proto::GraphFile file;
  file.set_format_version(kGraphFormatVersion);
  *file.mutable_graph() = graph;
  std::string text;
  Require(google::protobuf::TextFormat::PrintToString(file, &text), "a seed does not print");
  return text;
}

void Seal(std::string& input) {
  if (!input.starts_with(kBinaryStart)) return;
  size_t last = kGraphLengthAt;  // Of a varint.
  while (last < input.size() && (input[last] & 0x80) != 0) ++last;
  if (last < input.size()) input = BinaryFile(input.substr(last + 1));
}

// As much as parses.
proto::GraphDef DefinitionIn(const std::string& input) {
  proto::GraphFile file;
  std::ignore = input.starts_with(kBinaryStart)
                    ? file.ParseFromString(input)
                    : google::protobuf::TextFormat::ParseFromString(input, &file);
  return file.graph();
}

void Mutate(std::string& input, Mutator& mutator) {
  proto::GraphDef graph = DefinitionIn(input);
  const proto::GraphDef donor = DefinitionIn(mutator.AnySeed());
  do {
    MutateGraph(graph, donor, mutator);
  } while (mutator.OneIn(2));
  input = BinaryFile(graph.SerializeAsString());
}

bool Run(const std::string& input, const Scratch& /*folder*/) {
  const absl::StatusOr<Graph> graph = ParseGraph(input, AllOps());
  if (!graph.ok()) return false;
  const std::string saved = Must(SerializeGraph(*graph));
  Require(Must(SerializeGraph(Must(ParseGraph(saved, AllOps())))) == saved,
          "the graph changes when it is saved and loaded");
  RunIfSmall(*graph, static_cast<uint32_t>(absl::ComputeCrc32c(input)));
  return true;
}

}  // namespace

Target GraphTarget() {
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);  // Protobuf logs each bad string.
  Target target{.dictionary = {"f64", "i64", "u8", "{", "}", "[", "<", "#", "\\377", "tower: 1\n",
                               "length: 1\n", "crc32c: 1\n", "replica_of: \"W\"\n", "\xef\xbb\xbf"},
                .mutate = Mutate,
                .seal = Seal,
                .run = Run};
  for (const proto::GraphDef& graph : SeedGraphs()) {
    const std::string bytes = graph.SerializeAsString();
    target.seeds.push_back(BinaryFile(bytes));
    if (bytes.size() <= kMaxTextSeedBytes) target.seeds.push_back(TextFile(graph));
  }
  return target;
}

}  // namespace belfry::fuzz
