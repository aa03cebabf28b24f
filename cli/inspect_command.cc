#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/cli/commands.h"
#include "belfry/cli/graph_dot.h"
#include "belfry/cli/graph_report.h"
#include "belfry/cli/memory_report.h"
#include "belfry/graph/graph_file.h"
#include "belfry/ops/registry.h"
#include "belfry/serving/export_file.h"
#include "belfry/trainers/loop/checkpoint.h"
#include "belfry/trainers/loop/weight_files.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;
using Form = InspectArguments::Form;

// By the content: a length below 4 GiB, then JSON. By the name if the start is damaged.
bool IsSafetensors(const fs::path& path) {
  std::array<char, 9> start{};
  if (std::error_code error; fs::is_regular_file(path, error)) {
    std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  }
  return std::string_view(&start[4], 5) == std::string_view("\0\0\0\0{", 5) ||
         path.extension() == ".safetensors";
}

std::vector<std::string> Statistics(const Tensor& tensor) {
  const int64_t count = tensor.num_elements();
  if (count == 0) return {};
  double low = INFINITY, high = -INFINITY, sum = 0, squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    low = std::min(low, tensor.At(i));
    high = std::max(high, tensor.At(i));
    sum += tensor.At(i);
  }
  const double mean = sum / count;
  for (int64_t i = 0; i < count; ++i) squares += std::pow(tensor.At(i) - mean, 2);
  return {absl::StrCat(low), absl::StrCat(high), absl::StrCat(mean),
          absl::StrCat(std::sqrt(squares / count))};
}

std::string TensorsAsJson(const TensorFile& file, bool is_checkpoint) {
  std::vector<std::string> metadata;
  for (const auto& [key, value] : file.metadata) {
    metadata.push_back(JsonText(key) + ": " + JsonText(value));
  }
  std::vector<std::string> tensors;
  for (const auto& [name, tensor] : file.tensors) {
    tensors.push_back("{" + JsonTensorFields(name, tensor.type()) + "}");
  }
  int64_t step = 0;
  const bool has_step = is_checkpoint && absl::SimpleAtoi(file.metadata.at("step"), &step);
  return absl::StrCat("{\n  \"kind\": \"", is_checkpoint ? "checkpoint" : "safetensors", "\",\n",
                      has_step ? absl::StrCat("  \"step\": ", step, ",\n") : "",
                      "  \"metadata\": {", absl::StrJoin(metadata, ", "),
                      "},\n  \"tensors\": ", JsonList(tensors), "\n}\n");
}

std::string TensorsAsTable(const TensorFile& file, bool is_checkpoint, bool with_statistics) {
  std::vector<std::vector<std::string>> metadata = {{"Metadata", "Value"}};
  for (const auto& [key, value] : file.metadata) {
    metadata.push_back({PrintableName(key), PrintableName(value)});
  }
  std::vector<std::vector<std::string>> rows = {{"Tensor", "Type"}};
  if (with_statistics) rows[0].insert(rows[0].end(), {"Least", "Greatest", "Mean", "Deviation"});
  int64_t bytes = 0;
  for (const auto& [name, tensor] : file.tensors) {
    std::vector<std::string>& row = rows.emplace_back();
    if (with_statistics) row = Statistics(tensor);
    row.insert(row.begin(), {PrintableName(name), absl::StrCat(tensor.type())});
    bytes += tensor.type().bytes();
  }
  return absl::StrFormat(
      "%s %d tensors (%.1f MiB).\n\n%s\n\n%s\n",
      is_checkpoint ? "A checkpoint, whose checksum matches, of" : "A safetensors file of",
      file.tensors.size(), bytes / 1048576.0, FormatTable(metadata), FormatTable(rows));
}

absl::StatusOr<std::string> DescribeExport(const InspectArguments& arguments) {
  BELFRY_ASSIGN_OR_RETURN(const FrozenGraph frozen, ReadExport(arguments.file));
  if (arguments.form == Form::kText) return SerializeGraph(frozen.graph, GraphFormat::kText);
  if (arguments.form == Form::kDot) return GraphDot(frozen.graph, arguments.depth);
  if (arguments.form == Form::kJson) return GraphJson(frozen.graph);
  std::vector<std::vector<std::string>> outputs = {{"Output", "Type"}};
  for (const auto& [name, value] : frozen.outputs)
    outputs.push_back({PrintableName(name), absl::StrCat(value.type())});
  return absl::StrCat("An export, whose checksum matches. ", GraphSummary(frozen.graph), "\n",
                      FormatTable(outputs), "\n");
}

absl::StatusOr<std::string> DescribeTensors(const InspectArguments& arguments) {
  const absl::Status as_checkpoint = ReadCheckpoint(arguments.file).status();
  BELFRY_ASSIGN_OR_RETURN(const TensorFile file, ReadVerifiedSafetensors(arguments.file));
  if (file.metadata.contains(kExportKey)) return DescribeExport(arguments);
  if (arguments.form == Form::kDot)
    return WrongCall(Invalid("--dot draws graphs, not checkpoints"));
  const bool is_checkpoint = file.metadata.contains(kCheckpointKey);
  if (is_checkpoint) BELFRY_RETURN_IF_ERROR(as_checkpoint);
  if (arguments.form == Form::kJson) return TensorsAsJson(file, is_checkpoint);
  return TensorsAsTable(file, is_checkpoint, arguments.form == Form::kText);
}

absl::StatusOr<std::string> DescribeGraph(const InspectArguments& arguments) {
  BELFRY_ASSIGN_OR_RETURN(const Graph graph, LoadGraph(arguments.file, AllOps()));
  if (arguments.form == Form::kText) return SerializeGraph(graph, GraphFormat::kText);
  if (arguments.form == Form::kDot) return GraphDot(graph, arguments.depth);
  if (arguments.form == Form::kJson) return GraphJson(graph);
  const std::string summary =
      absl::StrCat(GraphSummary(graph), "\n", DescribeVariables(graph), "\n\n");
  return summary + MemoryReport(graph);
}

// An attribute's kind is the field that holds it in graph.proto.
std::string DescribeOps() {
  constexpr const char* kFields[] = {"integer", "number", "text", "integers", "tensor"};
  std::vector<std::vector<std::string>> rows = {{"Op", "Inputs", "Attributes"}};
  for (const auto& [name, op] : AllOps()) {
    std::vector<std::string> attrs;
    for (const auto& [attr, kind] : op->attrs) {
      attrs.push_back(absl::StrCat(attr, ": ", kFields[static_cast<int>(kind)]));
    }
    const std::string inputs = op->inputs == OpDef::kVariadic ? "any" : absl::StrCat(op->inputs);
    rows.push_back({PrintableName(name), inputs + (op->shape_inputs ? ", then shapes" : ""),
                    PrintableName(absl::StrJoin(attrs, ", "))});
  }
  return FormatTable(rows) + "\n";
}

}  // namespace

absl::Status RunInspect(const InspectArguments& arguments) {
  if (arguments.form == Form::kOps) return PrintResult(DescribeOps());
  if (std::error_code error; fs::is_directory(arguments.file, error)) {
    return WrongCall(Invalid(arguments.file, " is a folder; name its graph.pb or a checkpoint"));
  }
  const absl::StatusOr<std::string> text =
      IsSafetensors(arguments.file) ? DescribeTensors(arguments) : DescribeGraph(arguments);
  std::error_code error;
  if (!text.ok())
    return fs::exists(arguments.file, error) ? text.status() : WrongCall(text.status());
  return PrintResult(*text);
}

}  // namespace belfry::internal
