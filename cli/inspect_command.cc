// `belfry inspect`.
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/formats/safetensors_internal.h"
#include "belfry/graph/graph_file.h"
#include "belfry/jobs/stored_job.h"
#include "belfry/onnx/onnx_file.h"
#include "belfry/onnx/onnx_model.h"
#include "belfry/ops/registry.h"
#include "belfry/reports/graph_dot.h"
#include "belfry/reports/graph_report.h"
#include "belfry/reports/memory_report.h"
#include "belfry/reports/plan_report.h"
#include "belfry/reports/tensor_report.h"
#include "belfry/serving/export_file.h"
#include "belfry/tasks/output.h"
#include "belfry/trainers/loop/checkpoint_internal.h"
#include "belfry/trainers/loop/weight_files.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

std::string NotesAsText(const std::map<std::string, std::string>& notes) {
  std::string text;
  for (const auto& [name, note] : notes)
    absl::StrAppend(&text, "\n", PrintableName(name), ": ", PrintableName(note));
  return text.empty() ? text : text + "\n";
}

class InspectCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return {
        TextFlag("FILE", "", "A graph, a checkpoint, an export or an ONNX file", file_),
        SwitchFlag("--json", "For programs", json_),
        Excluding({"--json"}, SwitchFlag("--dot", "A graph for Graphviz", dot_)),
        Excluding(
            {"--json", "--dot"},
            SwitchFlag("--text", "A graph as protobuf text; a checkpoint with statistics", text_)),
        Excluding({"--json", "--dot", "--text"},
                  SwitchFlag("--plan", "The plan of a run's step", plan_)),
        Excluding({"FILE", "--json", "--dot", "--text", "--plan"},
                  SwitchFlag("--ops", "The ops that a stored graph may name", ops_)),
        Needing("--dot",
                CountFlag("--depth", "Of scopes; 3 by default, 0 for all", {0, 1000}, depth_)),
        Needing("--plan", TextFlag("--after", "PASS", "The plan as that pass leaves it", after_)),
        Needing("--plan",
                NamesFlag("--skip", "Passes to leave out", plan_options_.skipped_passes))};
  }

  absl::Status Run(CommandContext& /*context*/) override {
    if (ops_) return PrintResult(OpsTable(AllOps()));
    if (file_.empty()) return WrongCall(Invalid("FILE is required\nSee belfry inspect --help."));
    std::error_code error;
    if (fs::is_directory(file_, error))
      return WrongCall(Invalid(file_, " is a folder; name its graph.pb or a checkpoint"));
    const absl::StatusOr<std::string> text = IsOnnx(file_)          ? DescribeOnnx()
                                             : IsSafetensors(file_) ? DescribeTensors()
                                                                    : DescribeGraph();
    if (!text.ok()) return fs::exists(file_, error) ? text.status() : WrongCall(text.status());
    return PrintResult(*text);
  }

 private:
  // In the form that --text, --dot or --json asks for.
  absl::StatusOr<std::string> Converted(const Graph& graph) const {
    if (text_) return SerializeGraph(graph, GraphFormat::kText);
    return dot_ ? GraphDot(graph, static_cast<int>(depth_)) : GraphJson(graph);
  }

  absl::StatusOr<std::string> DescribeExport() const {
    BELFRY_ASSIGN_OR_RETURN(const FrozenGraph frozen, ReadExport(file_));
    if (text_ || dot_ || json_) return Converted(frozen.graph);
    std::vector<std::vector<std::string>> outputs = {{"Output", "Type"}};
    for (const auto& [name, value] : frozen.outputs)
      outputs.push_back({PrintableName(name), absl::StrCat(value.type())});
    return absl::StrCat("An export, whose checksum matches. ", GraphSummary(frozen.graph), "\n",
                        FormatTable(outputs), "\n", NotesAsText(frozen.notes));
  }

  absl::StatusOr<std::string> DescribeOnnx() const {
    if (plan_) return WrongCall(Invalid("--plan takes a run's graph.pb"));
    BELFRY_ASSIGN_OR_RETURN(const OnnxModel model, OnnxModel::Load(file_));
    const absl::StatusOr<FrozenGraph> frozen = model.Freeze();
    if (text_ || dot_ || json_) return frozen.ok() ? Converted(frozen->graph) : frozen.status();
    return absl::StrCat(
        model.Describe(), NotesAsText(model.notes()), "\n",
        frozen.ok() ? absl::StrCat("It imports as ", frozen->graph.num_nodes(), " of Belfry's ops.")
                    : Printable(frozen.status().message()),
        "\n");
  }

  absl::StatusOr<std::string> DescribeTensors() const {
    if (plan_) return WrongCall(Invalid("--plan takes a run's graph.pb"));
    const absl::Status as_checkpoint = ReadCheckpoint(file_).status();
    BELFRY_ASSIGN_OR_RETURN(const TensorFile file, ReadVerifiedSafetensors(file_));
    if (file.metadata.contains(kExportKey)) return DescribeExport();
    if (dot_) return WrongCall(Invalid("--dot draws graphs, not checkpoints"));
    const bool is_checkpoint = file.metadata.contains(kCheckpointKey);
    if (is_checkpoint) BELFRY_RETURN_IF_ERROR(as_checkpoint);
    return json_ ? TensorsAsJson(file, is_checkpoint) : TensorsAsTable(file, is_checkpoint, text_);
  }

  absl::StatusOr<std::string> DescribeGraph() const {
    BELFRY_ASSIGN_OR_RETURN(const Graph graph, LoadGraph(file_, AllOps()));
    if (text_ || dot_ || json_) return Converted(graph);
    const std::vector<Shape> shapes = StoredBatchShapes(graph);
    if (plan_) {
      const absl::StatusOr<std::string> plan = PlanReport(graph, shapes, after_, plan_options_);
      return absl::IsInvalidArgument(plan.status()) ? WrongCall(plan.status()) : plan;
    }
    const std::string summary =
        absl::StrCat(GraphSummary(graph), "\n", DescribeVariables(graph), "\n\n");
    return summary + MemoryReport(graph, shapes);
  }

  std::string file_;
  bool json_ = false;
  bool dot_ = false;
  bool text_ = false;
  bool plan_ = false;
  bool ops_ = false;
  int64_t depth_ = 3;
  std::string after_;
  PlanOptions plan_options_;
};

const CommandRegistration<InspectCommand> kInspect(
    {"inspect", "Checks and describes a graph, a checkpoint or an export", 60});

}  // namespace
}  // namespace belfry::internal
