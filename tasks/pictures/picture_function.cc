#include "belfry/tasks/pictures/picture_function.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/wrong_call.h"
#include "belfry/graph/ancestors.h"
#include "belfry/ops/geometry.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/pictures/picture_tensors.h"
#include "belfry/tasks/tensor_names.h"

namespace belfry::internal {

absl::StatusOr<PictureFunction> PictureFunction::Of(const Inference& inference,
                                                    std::string_view name) {
  const TowerHandle& tower = inference.towers()[0];
  const absl::StatusOr<Output> output = tower.Find(name);
  if (!output.ok()) return WrongCall(Invalid("the model names no tensor ", Quoted(name)));
  const std::vector<bool> is_needed = AncestorsOf(*tower.graph, {output->id()});
  auto input =
      std::ranges::find_if(tower.inputs, [&](const Output& x) { return is_needed[x.id()]; });
  if (input == tower.inputs.end()) input = tower.inputs.begin();
  if (tower.inputs.empty() || input->rank() != 4) {
    return WrongCall(
        Invalid("the input of ", Quoted(name), " is not [batch, height, width, channels]"));
  }
  const int rank = output->rank();
  if (rank < 2 || (name.ends_with(kPrediction) && rank != 4) || (name == kLogits && rank != 2)) {
    return WrongCall(Invalid("the tensor ", Quoted(name), " cannot be ", output->type()));
  }
  return PictureFunction(inference.session(), *input, *output, input - tower.inputs.begin());
}

absl::StatusOr<Tensor> PictureFunction::operator()(const Tensor& pictures) const {
  BELFRY_ASSIGN_OR_RETURN(const Tensor fed, ToInputType(pictures, input_.dtype()));
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> results, session_->Run(RequestFor(fed)));
  if (results[0].shape()[0] != pictures.shape()[0] || results[0].num_elements() == 0) {
    return Invalid(output_.name(), " is ", results[0].type(), " for the input ", fed.type());
  }
  return results[0];
}

RunRequest PictureFunction::RequestFor(const Tensor& fed) const {
  return {.fetches = {output_}, .feeds = {{input_, fed}}, .run_count = 0, .full_precision = true};
}

absl::StatusOr<int64_t> PictureFunction::TemporaryBytes(const Shape& batch) const {
  BELFRY_ASSIGN_OR_RETURN(const PlanSummary plan,
                          session_->Summarize(RequestFor(Tensor(input_.dtype(), batch))));
  int64_t bytes = 0;
  for (const auto& [device, arena] : plan.arena_bytes) bytes += arena;
  return bytes;
}

absl::StatusOr<Tensor> PictureFunction::Transform(const Tensor& picture, int64_t multiple) const {
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                          Transform(std::vector{picture}, multiple));
  return results[0];
}

absl::StatusOr<std::vector<Tensor>> PictureFunction::Transform(const std::vector<Tensor>& pictures,
                                                               int64_t multiple) const {
  const int64_t height = pictures[0].shape()[0];
  const int64_t width = pictures[0].shape()[1];
  const int64_t step = std::max<int64_t>(multiple, 1);
  const int64_t padded_height = RoundUp(height, step);
  const int64_t padded_width = RoundUp(width, step);
  std::vector<Tensor> each = pictures;
  for (Tensor& picture : each) picture = CutOut(picture, 0, 0, padded_height, padded_width);
  BELFRY_ASSIGN_OR_RETURN(const Tensor batch, (*this)(AsBatch(each)));
  for (int64_t i = 0; i < std::ssize(each); ++i) {
    each[i] = CutOut(SampleOf(batch, i), 0, 0, batch.shape()[1] * height / padded_height,
                     batch.shape()[2] * width / padded_width);
  }
  return each;
}

}  // namespace belfry::internal
