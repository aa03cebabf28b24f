// Any stored network as a source of features, for pictures as Belfry has them.
//
//   BELFRY_ASSIGN_OR_RETURN(const PictureNetwork backbone,
//                           PictureNetwork::Load("hf://timm/resnet18.a1_in1k"));
//   Output logits =
//       backbone.Features("backbone", pictures, {.trainable = true}) | FullyConnected("head", 5);
#ifndef BELFRY_SERVING_PICTURE_NETWORK_H_
#define BELFRY_SERVING_PICTURE_NETWORK_H_

#include <filesystem>
#include <string>
#include <vector>

#include "belfry/serving/stored_model.h"

namespace belfry {

struct PictureNetworkOptions {
  // By default "features", or else the first output that has a row for each picture.
  std::string output;
  // By channel: the network takes (level - mean) / deviation, for levels from 0 to 1. By default
  // it takes [-1, 1], or the bytes for an input of integers.
  std::vector<double> mean;
  std::vector<double> deviation;
  // For a new head. The default output is then what goes into an ONNX classifier's last layer,
  // the features are averaged over their positions, and a batch may have any size.
  bool as_backbone = false;
};

class PictureNetwork {
 public:
  // Takes what StoredModel does. The first input must be pictures, with the channels first or last.
  static absl::StatusOr<PictureNetwork> Load(const std::filesystem::path& path,
                                             PictureNetworkOptions options = {});

  // [batch, height, width, channels], with kAny where the network takes any size.
  const Shape& input_shape() const { return shape_; }
  const StoredModel& model() const { return model_; }

  // [batch, features], of grey or RGB pictures [batch, height, width, channels] in [-1, 1], which
  // are fitted to the input. The rest is as for StoredModel::Call().
  Output Features(std::string_view scope, Input pictures, const CallOptions& options = {}) const;

 private:
  PictureNetwork(StoredModel model, PictureNetworkOptions options)
      : model_(std::move(model)), options_(std::move(options)) {}

  std::string UsualOutput() const;
  Output Prepared(const Output& pictures) const;
  absl::Status FreeBatch();

  StoredModel model_;
  PictureNetworkOptions options_;
  InputSpec input_;
  Shape shape_;
  bool has_channels_first_ = false;
};

}  // namespace belfry

#endif  // BELFRY_SERVING_PICTURE_NETWORK_H_
