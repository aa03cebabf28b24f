#include "belfry/graph/tower_context.h"

#include <algorithm>

#include "belfry/base/text.h"
#include "belfry/graph/build_notes.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/layer_updates.h"

namespace belfry {
namespace {

using internal::Fail;

void Summarize(std::string_view name, Summary::Kind kind, const Output& value) {
  const internal::BuildState& state = internal::CurrentState();
  Summary summary{absl::StrCat(state.variable_scope, name), kind, value};
  if (state.tower_context != nullptr) {
    state.tower_context->AddSummary(std::move(summary));
  } else if (state.summaries != nullptr) {
    state.summaries->push_back(std::move(summary));
  }
}

}  // namespace

TowerContext::TowerContext(TowerOptions options, Location location) : options_(std::move(options)) {
  const CallSite site(location);
  if (state().tower_context != nullptr) Fail("a tower cannot be built inside another");
  if (options_.index < 0 || options_.index >= options_.count) {
    Fail("there is no tower ", options_.index, " among ", options_.count);
  }
  if (!options_.name.empty()) absl::StrAppend(&state().name_scope, options_.name, "/");
  state().tower_context = this;
  state().tower = options_.index;
}

TowerContext* TowerContext::Current() { return internal::CurrentState().tower_context; }

void TowerContext::AddSummary(Summary summary) {
  if (is_main_training_tower()) internal::AppendSummary(std::move(summary), summaries_);
}

void internal::AppendSummary(Summary summary, std::vector<Summary>& summaries) {
  const std::string base = summary.name;
  for (int i = 1; std::ranges::count(summaries, summary.name, &Summary::name) > 0; ++i) {
    summary.name = absl::StrCat(base, "_", i);
  }
  summaries.push_back(std::move(summary));
}

void TowerContext::AddUpdate(LayerUpdate update, Location location) {
  const CallSite site(location);
  if (is_main_training_tower()) updates_.push_back(internal::RegisterUpdate(std::move(update)));
}

void ScalarSummary(std::string_view name, Input value) {
  const CallSite site(value);
  if (value.rank() != 0) {
    Fail("the summary ", internal::Quoted(name), " must be a scalar, not ", value.shape());
  }
  Summarize(name, Summary::Kind::kScalar, value);
}

void ImageSummary(std::string_view name, Input images) {
  const CallSite site(images);
  const int64_t channels = images.rank() == 4 ? images.shape()[3] : 0;
  if (images.dtype() != kF32 || (channels != 1 && channels != 3 && channels != 4)) {
    Fail("the summary ", internal::Quoted(name),
         " must be f32 images in NHWC with 1, 3 or 4 channels, not ", images.type());
  }
  Summarize(name, Summary::Kind::kImages, images);
}

void HistogramSummary(std::string_view name, Input values) {
  const CallSite site(values);
  internal::RequireCurrent(values);
  Summarize(name, Summary::Kind::kHistogram, values);
}

}  // namespace belfry
