#include "belfry/trainers/loop/monitors.h"

#include <cerrno>
#include <cmath>
#include <fstream>
#include <optional>

#include "absl/strings/str_format.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/formats/events.h"
#include "belfry/formats/safetensors_header.h"
#include "belfry/graph/graph_data.h"
#include "belfry/trainers/loop/monitors_internal.h"
#include "belfry/trainers/loop/stats_file.h"
#include "belfry/trainers/loop/text.h"

namespace belfry {
namespace {

constexpr std::string_view kRateName = "images_per_s";
constexpr std::string_view kInputName = "input_wait";

std::vector<EventGraphNode> DrawableGraph(const internal::GraphData& graph) {
  std::vector<EventGraphNode> nodes;
  std::vector<std::string> variable_names;
  for (const internal::VariableInfo& variable : graph.variables()) {
    // Variables and nodes are named apart in Belfry, but not in TensorBoard.
    std::string name = variable.name;
    while (graph.FindNode(name) >= 0) name += "_variable";
    variable_names.push_back(name);
    nodes.push_back({name, "Variable", {}, variable.device.ToString(), {variable.type.shape}});
  }
  for (const internal::Node& node : graph.nodes()) {
    EventGraphNode drawn{node.name, node.op->name, {}, node.device.ToString(), {}};
    if (node.variable >= 0) drawn.inputs.push_back(variable_names[node.variable]);
    for (const int input : node.inputs) drawn.inputs.push_back(graph.node(input).name);
    for (const int input : node.control_inputs)
      drawn.inputs.push_back("^" + graph.node(input).name);
    if (node.has_value()) drawn.shapes.push_back(node.type.shape);
    nodes.push_back(std::move(drawn));
  }
  return nodes;
}

class EventMonitor final : public Monitor {
 public:
  absl::Status Begin(TrainLoop& loop) override {
    BELFRY_ASSIGN_OR_RETURN(writer_, EventWriter::Create(loop.folder(), loop.step() + 1));
    return writer_->AddGraph(DrawableGraph(loop.trainer().graph().data()));
  }

  absl::Status Write(const TrainLoop& loop, const StepRecord& record) override {
    const int64_t step = loop.step();
    for (const StepRecord::Scalar& scalar : record.scalars) {
      BELFRY_RETURN_IF_ERROR(writer_->AddScalar(scalar.name, step, scalar.value));
    }
    if (!record.scalars.empty()) {
      BELFRY_RETURN_IF_ERROR(
          writer_->AddScalar(kRateName, step, record.throughput.samples_per_second));
      BELFRY_RETURN_IF_ERROR(writer_->AddScalar(kInputName, step, record.throughput.input_share));
    }
    for (const auto& [name, pixels] : record.images) {
      BELFRY_RETURN_IF_ERROR(writer_->AddImage(name, step, pixels));
    }
    for (const auto& [name, values] : record.histograms) {
      BELFRY_RETURN_IF_ERROR(writer_->AddHistogram(name, step, values));
    }
    return absl::OkStatus();
  }

 private:
  std::optional<EventWriter> writer_;
};

class JsonMonitor final : public Monitor {
 public:
  absl::Status Begin(TrainLoop& loop) override {
    path_ = loop.folder() / "stats.jsonl";
    BELFRY_RETURN_IF_ERROR(internal::DropStatsAfter(loop.step(), path_));
    file_ = std::ofstream(path_, std::ios::app);
    return Check();
  }

  absl::Status Write(const TrainLoop& loop, const StepRecord& record) override {
    if (record.scalars.empty()) return absl::OkStatus();
    std::string line = absl::StrCat("{\"step\":", loop.step(), ",\"epoch\":", loop.epoch());
    for (const auto& [name, value, printed] : record.scalars) {
      if (name == "step" || name == "epoch" || name == kRateName || name == kInputName) {
        return Invalid("no scalar can be called \"", name, "\": stats.jsonl has its own");
      }
      BELFRY_ASSIGN_OR_RETURN(const std::string key, internal::JsonString(name));
      absl::StrAppend(&line, ",", key, ":",
                      std::isfinite(value) ? internal::ExactNumber(value) : "null");
    }
    absl::StrAppendFormat(&line, ",\"%s\":%.6g,\"%s\":%.3f}\n", kRateName,
                          record.throughput.samples_per_second, kInputName,
                          record.throughput.input_share);
    file_ << line << std::flush;
    return Check();
  }

 private:
  absl::Status Check() const {
    const int error = errno;
    if (file_.good()) return absl::OkStatus();
    return absl::ErrnoToStatus(error == 0 ? EIO : error, "cannot write " + path_.string());
  }

  std::filesystem::path path_;
  std::ofstream file_;
};

class LogMonitor final : public Monitor {
 public:
  absl::Status Write(const TrainLoop& loop, const StepRecord& record) override {
    if (record.scalars.empty()) return absl::OkStatus();
    std::string line = absl::StrCat("step ", loop.step(), "/", loop.last_step());
    for (const StepRecord::Scalar& scalar : record.scalars) {
      if (scalar.printed) absl::StrAppendFormat(&line, "  %s %#.4g", scalar.name, scalar.value);
    }
    Log(line + "  " + internal::DescribeThroughput(record.throughput));
    if (record.throughput.is_input_bound() && !std::exchange(advised_, true)) {
      Log("The input is the bottleneck. More workers, a cache or smaller pictures would help.");
    }
    return absl::OkStatus();
  }

 private:
  bool advised_ = false;
};

}  // namespace

std::string internal::DescribeThroughput(const Throughput& throughput) {
  std::string text =
      absl::StrFormat("%.*f images/s  %s left", throughput.samples_per_second < 100 ? 1 : 0,
                      throughput.samples_per_second, ClockTime(throughput.seconds_left));
  if (throughput.is_input_bound()) {
    absl::StrAppendFormat(&text, "  waiting for input %.0f%%", 100 * throughput.input_share);
  }
  return text;
}

MonitorPtr TensorBoardWriter() { return std::make_shared<EventMonitor>(); }
MonitorPtr JsonWriter() { return std::make_shared<JsonMonitor>(); }
MonitorPtr ScalarPrinter() { return std::make_shared<LogMonitor>(); }

}  // namespace belfry
