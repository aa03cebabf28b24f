#include "belfry/tasks/pictures/confusion.h"

#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/input_source.h"
#include "belfry/reports/json_text.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/tensor_names.h"

namespace belfry::internal {
namespace {

using Counts = std::vector<std::vector<int64_t>>;  // By true class, and then by answer.

constexpr size_t kMaxPrintedColumns = 30;
constexpr int64_t kMaxClasses = 4096;  // The matrix grows with their square.

absl::StatusOr<Counts> Count(const TaskModel& model, const ScoreRequest& request, int64_t classes) {
  BELFRY_ASSIGN_OR_RETURN(
      InputSource input,
      QueueInput(OrderedBatches(model.request.inputs, request.held_out, request.batch_size),
                 /*seed=*/0));
  Counts counts(classes, std::vector<int64_t>(classes));
  while (true) {
    BELFRY_ASSIGN_OR_RETURN(const std::optional<Datapoint> batch, input.Next());
    if (!batch) return counts;
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> logits,
                            model.inference.Run(*batch, {kLogits}, input.position()));
    const Tensor& labels = (*batch)[1];
    if (logits[0].shape()[0] != labels.shape()[0]) return Counts();
    for (int64_t i = 0; i < labels.shape()[0]; ++i) {
      const int64_t truth = ClassOf(labels, i);
      if (truth >= 0 && truth < classes) ++counts[truth][ClassOf(logits[0], i)];
    }
  }
}

std::string JsonOf(const std::vector<double>& values) {
  return "[" +
         absl::StrJoin(values, ", ",
                       [](std::string* out, double value) { *out += JsonNumber(value); }) +
         "]";
}

}  // namespace

absl::StatusOr<Scores> ScoreByClass(const TaskModel& model, const ScoreRequest& request) {
  const absl::StatusOr<Output> logits = model.inference.towers()[0].Find(kLogits);
  const InputSpecs& inputs = model.request.inputs;
  if (!logits.ok() || logits->rank() != 2 || inputs.size() != 2) return Scores();
  const int64_t classes = logits->shape()[1];
  const bool has_labels =
      inputs[1].shape.rank() == 1 ? !IsFloat(inputs[1].dtype) : ClassesOf(inputs[1]) == classes;
  if (!has_labels || classes < 2 || classes > kMaxClasses) return Scores();
  BELFRY_ASSIGN_OR_RETURN(const Counts counts, Count(model, request, classes));
  if (counts.empty()) return Scores();

  const bool prints_matrix = counts.size() <= kMaxPrintedColumns;
  std::vector<std::vector<std::string>> rows = {{"", "Class", "Samples", "Precision", "Recall"}};
  std::vector<double> precision;
  std::vector<double> recall;
  std::vector<std::string> json;
  const auto percent = [](double share) {
    return std::isnan(share) ? "-" : absl::StrFormat("%.1f%%", 100 * share);
  };
  for (size_t label = 0; label < counts.size(); ++label) {
    const int64_t samples = std::reduce(counts[label].begin(), counts[label].end());
    int64_t answers = 0;
    for (const std::vector<int64_t>& row : counts) answers += row[label];
    const auto right = static_cast<double>(counts[label][label]);
    precision.push_back(right / static_cast<double>(answers));
    recall.push_back(right / static_cast<double>(samples));
    json.push_back("[" + absl::StrJoin(counts[label], ", ") + "]");
    rows.push_back({absl::StrCat(label),
                    label < model.class_names.size() ? PrintableName(model.class_names[label]) : "",
                    absl::StrCat(samples), percent(precision.back()), percent(recall.back())});
    if (!prints_matrix) continue;
    rows[0].push_back(absl::StrCat("As ", label));
    for (const int64_t count : counts[label]) rows.back().push_back(absl::StrCat(count));
  }
  return Scores{
      {"confusion", ScoreDetail{"[" + absl::StrJoin(json, ", ") + "]", FormatTable(rows)}},
      {"precision_by_class", ScoreDetail{JsonOf(precision)}},
      {"recall_by_class", ScoreDetail{JsonOf(recall)}}};
}

}  // namespace belfry::internal
