#include "belfry/metrics/lpips.h"

#include "belfry/base/status.h"
#include "belfry/data/hub.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/trainers/loop/weight_files.h"

namespace belfry {
namespace {

constexpr char kChannelWeights[] =
    "https://raw.githubusercontent.com/richzhang/PerceptualSimilarity/master/lpips/weights/v0.1/"
    "vgg.pth";
constexpr char kChecksum[] = "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868";
const std::vector<std::string> kLayers = {"conv1_2", "conv2_2", "conv3_3", "conv4_3", "conv5_3"};

Output InColour(const Output& x) {
  return x.rank() == 4 && x.shape()[3] == 1 ? Tile(x, {1, 1, 1, 3}) : x;
}

Output OfLengthOne(const Output& x) { return x / (Sqrt(Sum(Square(x), {3}, kKeepDims)) + 1e-10); }

}  // namespace

absl::StatusOr<Lpips> Lpips::Load(const LpipsOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(const std::filesystem::path path,
                          options.channel_weights.empty()
                              ? internal::FetchPublished(kChannelWeights, kChecksum)
                              : options.channel_weights);
  BELFRY_ASSIGN_OR_RETURN(const internal::StoredArrays arrays, internal::ReadWeightFiles(path));
  std::vector<Tensor> weights;
  for (size_t i = 0; i < kLayers.size(); ++i) {
    const auto found = arrays.find(absl::StrCat("lin", i, ".model.1.weight"));
    if (found == arrays.end() || !found->second.ok())
      return Invalid(path.string(), " lacks LPIPS's lin", i, ".model.1.weight");
    weights.push_back(found->second->Reshaped({found->second->num_elements()}).Cast(kF32));
  }
  BELFRY_ASSIGN_OR_RETURN(StoredModel vgg, StoredModel::Load(options.vgg));
  const std::vector<std::string> layers = vgg.outputs();
  if (std::ranges::count(layers, "conv5_3") == 0 || std::ranges::count(layers, "conv3_4") > 0)
    return Invalid("LPIPS needs a VGG16, unlike ", options.vgg.string());
  return Lpips(std::move(vgg), std::move(weights));
}

Output Lpips::operator()(Input pictures, Input others) const {
  const CallSite site(pictures);
  if (!pictures.shape().IsCompatibleWith(others.shape()))
    internal::Fail("LPIPS compares pictures of one shape, not ", pictures.shape(), " and ",
                   others.shape());
  const std::vector<Output> first =
      vgg_.CallAll("lpips", {{"pictures", InColour(pictures)}}, kLayers);
  const std::vector<Output> second =
      vgg_.CallAll("lpips", {{"pictures", InColour(others)}}, kLayers);
  std::vector<Output> terms;
  for (size_t i = 0; i < kLayers.size(); ++i) {
    const Output own = OfLengthOne(first[i]);
    const Output squares = Square(own - OfLengthOne(second[i]));
    terms.push_back(Mean(Sum(squares * Constant(weights_[i]), {3}), {1, 2}));
  }
  return AddN(terms);
}

}  // namespace belfry
