#include "belfry/serving/picture_network.h"

#include <algorithm>
#include <cmath>

#include "belfry/backends/backends.h"
#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/scopes.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/resample_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/serving/stored_model_internal.h"

namespace belfry {
namespace {

bool AreChannels(int64_t size) { return size == 1 || size == 3; }

Output WithChannels(const Output& pictures, int64_t channels) {
  if (pictures.rank() != 4 || !AreChannels(pictures.shape()[3]) || !IsFloat(pictures.dtype())) {
    internal::Fail("the pictures must be floats [batch, height, width, 1 or 3], not ",
                   pictures.type());
  }
  if (pictures.shape()[3] == channels) return pictures;
  if (channels == 3) return Tile(pictures, {1, 1, 1, 3});
  return Sum(
      pictures * Constant(Tensor::Of<float>({3}, {0.299, 0.587, 0.114}).Cast(pictures.dtype())),
      {3}, kKeepDims);
}

}  // namespace

absl::StatusOr<PictureNetwork> PictureNetwork::Load(const std::filesystem::path& path,
                                                    PictureNetworkOptions options) {
  BELFRY_ASSIGN_OR_RETURN(StoredModel model, StoredModel::Load(path));
  PictureNetwork network(std::move(model), std::move(options));
  const InputSpecs inputs = network.model_.inputs();
  if (inputs.empty() || inputs[0].shape.rank() != 4)
    return Invalid("the first input of ", path.string(), " is not a batch of pictures");
  network.input_ = inputs[0];
  const Shape& shape = inputs[0].shape;
  // Where a model leaves the channels open too, they are where ONNX has them.
  network.has_channels_first_ = !AreChannels(shape[3]) && network.model_.network_->onnx;
  network.shape_ = network.has_channels_first_
                       ? Shape{shape[0], shape[2], shape[3], shape[1] == kAny ? 3 : shape[1]}
                       : shape;
  if (!AreChannels(network.shape_[3]))
    return Invalid(path.string(), " takes ", shape, ", which are neither grey nor RGB pictures");
  const PictureNetworkOptions& own = network.options_;
  if (own.mean.size() != own.deviation.size() ||
      (own.mean.size() > 1 && std::ssize(own.mean) != network.shape_[3]) ||
      std::ranges::count(own.deviation, 0) > 0) {
    return Invalid(path.string(), " needs a mean and a deviation above 0 for each of its ",
                   network.shape_[3], " channels, or one for all");
  }
  if (own.output.empty()) network.options_.output = network.UsualOutput();
  if (own.as_backbone && network.shape_[0] != kAny)
    BELFRY_RETURN_IF_ERROR(WithContext(network.FreeBatch(), path.string(),
                                       " takes only batches of ", shape[0],
                                       "; export it with a dynamic batch"));
  return network;
}

std::string PictureNetwork::UsualOutput() const {
  const std::optional<internal::OnnxModel>& onnx = model_.network_->onnx;
  const std::vector<std::string> names = model_.outputs();
  if (!onnx || names.empty() || std::ranges::count(names, "features") > 0) return "features";
  const std::vector<internal::OnnxPort> ports = onnx->outputs();
  const auto rows = std::ranges::find_if(
      ports, [](const internal::OnnxPort& port) { return port.shape && port.shape->rank() == 2; });
  const std::string& name = rows != ports.end() ? rows->name : names[0];
  const std::string before_head = options_.as_backbone ? onnx->BeforeDenseLayer(name) : "";
  return before_head.empty() ? name : before_head;
}

// Exporters trace one sample unless they are told otherwise. Taking the 1 in its shapes for the
// batch is a guess, so three pictures must give together what they give alone.
absl::Status PictureNetwork::FreeBatch() try {
  constexpr int64_t kCount = 3;
  constexpr int64_t kSide = 224;
  if (shape_[0] != 1 || !model_.network_->onnx)
    return Invalid("only a batch of 1 can be made free");
  const PictureNetwork traced = *this;
  const auto freed = std::make_shared<StoredModel::Network>(*model_.network_);
  freed->frees_batch = true;
  model_ = StoredModel(freed);
  shape_[0] = kAny;

  const Graph graph;
  const GraphScope scope(graph);
  const Shape sizes = {kCount, shape_[1] == kAny ? kSide : shape_[1],
                       shape_[2] == kAny ? kSide : shape_[2], shape_[3]};
  const Output noise =
      RandomUniform({sizes.begin(), sizes.end()}, -1, 1) *
      Reshape(Constant(Tensor::Of<float>({kCount}, {1, 0.5, 0.1})), {kCount, 1, 1, 1});
  const Output fed = Placeholder("pictures", kF32, {kAny, sizes[1], sizes[2], sizes[3]});
  std::vector<Output> alone;
  for (const Output& picture : Split(Reshape(fed, {sizes.begin(), sizes.end()}), kCount, 0))
    alone.push_back(traced.Features("network", picture));
  const Output wanted = Concat(alone, 0);
  const Output error = Max(Abs(Features("network", fed) - wanted));
  Session session = NewSession(graph);
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> pictures, session.Run({{noise}}));
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> largest,
                          session.Run({{error, Max(Abs(wanted))}, {}, {{fed, pictures[0]}}}));
  return largest[0].At(0) <= 1e-3 * largest[1].At(0)
             ? absl::OkStatus()
             : Invalid("it mixes the pictures of a larger one");
} catch (const GraphError& error) {
  return Invalid(error.what());
}

Output PictureNetwork::Prepared(const Output& pictures) const {
  Output x = WithChannels(pictures, shape_[3]);
  if (shape_[1] != kAny && shape_[2] != kAny && x.shape().Subshape(1, 3) != shape_.Subshape(1, 3))
    x = ResizeAntialiased(x, {shape_[1], shape_[2]});
  const auto by_channel = [&](const std::vector<double>& values) {
    return Constant(Tensor::Of({std::ssize(values)}, values).Cast(x.dtype()));
  };
  if (!IsFloat(input_.dtype)) {
    x = Round((x + 1) * 127.5);
  } else if (!options_.mean.empty()) {
    x = (x + 1) / 2 - by_channel(options_.mean);
    x = x / by_channel(options_.deviation);
  }
  x = Cast(x, input_.dtype);
  return has_channels_first_ ? Transpose(x, {0, 3, 1, 2}) : x;
}

Output PictureNetwork::Features(std::string_view scope, Input pictures,
                                const CallOptions& options) const {
  const CallSite site(pictures);
  const Output y =
      model_.Call(scope, {{input_.name, Prepared(pictures)}}, options_.output, options);
  if (y.rank() < 2 || !IsFloat(y.dtype()))
    internal::Fail(options_.output, " of ", model_.network_->file, " is ", y.type(),
                   ", not features for each picture");
  if (!options_.as_backbone || y.rank() == 2 || y.rank() > 4)
    return y.rank() == 2 ? y : Reshape(y, {DimOf(y, 0), -1});
  return y.rank() == 3 ? Mean(y, {1}) : has_channels_first_ ? Mean(y, {2, 3}) : Mean(y, {1, 2});
}

}  // namespace belfry
