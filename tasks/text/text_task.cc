#include "belfry/tasks/text/text_task.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "belfry/base/file.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/tasks/output.h"
#include "belfry/tasks/tensor_names.h"
#include "belfry/tasks/text/passages.h"
#include "belfry/trainers/loop/callbacks.h"

namespace belfry {
namespace {

using internal::kLogits;

constexpr char kContextNote[] = "context";
constexpr char kUnitNote[] = "unit";
constexpr int64_t kMaxContext = 1 << 20;

// The last bytes of the text as a batch of one, padded as in training so that few shapes are
// planned.
absl::StatusOr<Datapoint> BatchOf(std::string_view bytes, int64_t context) {
  const DataFlow one =
      DataFlow::FromArrays({internal::NumbersOf(bytes).Reshaped({1, std::ssize(bytes)})});
  BELFRY_ASSIGN_OR_RETURN(const FlowEntry entry, one.Padded({0}, context).Batch(1).Get(0));
  return entry.value.value_or(Datapoint());
}

// The largest of the logits plus Gumbel noise is a draw from their softmax.
absl::StatusOr<char> DrawByte(std::span<const float> logits, double temperature,
                              RandomStream& random) {
  if (std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); }))
    return Invalid("the model gives a NaN");
  std::vector<double> noisy;
  for (const float logit : logits)
    noisy.push_back(logit -
                    temperature * std::log(-std::log(std::max<double>(random.Uniform(), 1e-12))));
  return static_cast<char>(std::ranges::max_element(noisy) - noisy.begin());
}

// The prompt and `count` more bytes.
absl::StatusOr<std::string> Continue(const TaskModel& model, const TextOptions& options,
                                     const SampleRequest& request) {
  if (!model.Names(kLogits))
    return internal::WrongCall(Invalid("the model ", model.name, " names no tensor \"logits\""));
  RandomStream random(DeriveKey(request.seed, "text"));
  std::string text = internal::kStartOfText + request.prompt;
  for (int64_t i = 0; i < request.count; ++i) {
    std::string_view seen = text;
    if (options.by_lines) seen.remove_prefix(seen.rfind('\n'));
    seen.remove_prefix(std::max<int64_t>(std::ssize(seen) - options.context, 0));
    BELFRY_ASSIGN_OR_RETURN(const Datapoint batch, BatchOf(seen, options.context));
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                            model.inference.Run(batch, {kLogits}));
    const TensorType wanted = {kF32, {1, batch[0].shape()[1], TextTask::kBytes}};
    if (results[0].type() != wanted)
      return Invalid("\"logits\" must be ", wanted, ", not ", results[0].type());
    const std::span<const float> logits =
        results[0].values<float>().subspan((seen.size() - 1) * TextTask::kBytes, TextTask::kBytes);
    BELFRY_ASSIGN_OR_RETURN(const char next, DrawByte(logits, request.temperature, random));
    text += next;
  }
  return text.substr(1);
}

}  // namespace

absl::Status TextTask::Recall(const TaskNotes& notes) {
  if (!notes.contains(kContextNote) || !notes.contains(kUnitNote) ||
      !absl::SimpleAtoi(notes.at(kContextNote), &options_.context) || options_.context < 1 ||
      options_.context > kMaxContext) {
    return absl::DataLossError("the notes \"context\" and \"unit\" are missing or damaged");
  }
  options_.by_lines = notes.at(kUnitNote) == "line";
  return absl::OkStatus();
}

TaskNotes TextTask::Describe(const TaskModel& /*model*/) const {
  return {{kContextNote, absl::StrCat(options_.context)},
          {kUnitNote, options_.by_lines ? "line" : "file"}};
}

absl::StatusOr<Dataset> TextTask::Samples(const DataRequest& request) const {
  if (options_.context < 1 || options_.context > kMaxContext)
    return Invalid("the context must be from 1 to ", kMaxContext, " bytes, not ", options_.context);
  return internal::WindowsOfText(request, options_);
}

absl::StatusOr<CallbackPtr> TextTask::Preview(const TaskModel& model, int64_t count) const {
  if (!model.Names(kLogits)) return nullptr;
  return SampleFileWriter(
      [&model, options = options_, count] { return Continue(model, options, {.count = count}); },
      ".txt");
}

absl::Status TextTask::Sample(const TaskModel& model, const SampleRequest& request) const {
  BELFRY_ASSIGN_OR_RETURN(const std::string text, Continue(model, options_, request));
  if (request.out.empty()) return internal::PrintResult(internal::Printable(text) + "\n");
  internal::CreateParent(request.out);
  return internal::WriteFileDurably(request.out, text);
}

ExportOptions TextTask::Exported(const TaskModel& model) const {
  return model.Names(kLogits) ? ExportOptions{{kLogits}} : ExportOptions{};
}

}  // namespace belfry
