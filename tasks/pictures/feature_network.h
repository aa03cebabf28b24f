// The features of sets of pictures, over which they are compared.
#ifndef BELFRY_TASKS_PICTURES_FEATURE_NETWORK_H_
#define BELFRY_TASKS_PICTURES_FEATURE_NETWORK_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "belfry/data/dataflow.h"
#include "belfry/runtime/session.h"
#include "belfry/serving/picture_network.h"

namespace belfry::internal {

// Gives the next picture, [height, width, channels] as u8 or in [-1, 1], or nothing at the end.
using PictureStream = std::function<absl::StatusOr<std::optional<Tensor>>()>;

// The first tensor of each usable sample.
absl::StatusOr<PictureStream> StreamOf(const DataFlow& samples);

class FeatureNetwork {
 public:
  // `choice` is what PictureNetwork loads, "pixels", or empty for the default network. Where it
  // leaves the size open, that follows from the first of `real`.
  static absl::StatusOr<std::unique_ptr<FeatureNetwork>> Open(const std::string& choice,
                                                              const DataFlow& real,
                                                              const DeviceName& device);

  // Names the network and the size. Scores compare only where it is the same.
  const std::string& description() const { return description_; }
  // Whether it has the very weights of published FIDs.
  bool gives_fid() const { return gives_fid_; }

  // f32[pictures, features]. As in pytorch-fid, a picture is rounded to 8 bits, and then stretched
  // bilinearly without a further rounding.
  absl::StatusOr<Tensor> Of(const PictureStream& pictures);
  // The same, kept in Belfry's cache for the next time.
  absl::StatusOr<Tensor> OfReal(const DataFlow& samples);

  // Called before each batch. Its error ends the work.
  std::function<absl::Status()> check = absl::OkStatus;

 private:
  FeatureNetwork() = default;
  absl::Status Build(const std::string& choice, const Shape& first, const DeviceName& device);
  absl::StatusOr<Tensor> OfBatch(const std::vector<Tensor>& pictures);

  Graph graph_;
  Output bytes_;    // Of any size.
  Output resized_;  // From those, in [-1, 1].
  Output batch_;
  Output features_;  // From that.
  std::optional<Session> session_;
  std::string description_;
  bool gives_fid_ = false;
};

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_FEATURE_NETWORK_H_
