// Running a tensor of a model that needs only pictures.
#ifndef BELFRY_TASKS_PICTURES_PICTURE_FUNCTION_H_
#define BELFRY_TASKS_PICTURES_PICTURE_FUNCTION_H_

#include <string_view>

#include "belfry/trainers/inference.h"

namespace belfry::internal {

// A tensor that depends on one input alone, [batch, height, width, channels].
class PictureFunction {
 public:
  // The tensor `name`, of the first input that it depends on. Every error is a wrong call.
  static absl::StatusOr<PictureFunction> Of(const Inference& inference, std::string_view name);
  PictureFunction(Session& session, Output input, Output output, size_t input_index = 0)
      : session_(&session), input_(input), output_(output), input_index_(input_index) {}

  const Output& input() const { return input_; }
  size_t input_index() const { return input_index_; }
  const Output& output() const { return output_; }

  // `pictures` is u8, or of the input's dtype. The result has a row for each.
  absl::StatusOr<Tensor> operator()(const Tensor& pictures) const;

  // For an output of pictures: from one [height, width, channels] to values in [-1, 1] of such a
  // shape. Pads the height and width to multiples of `multiple`, and takes the padding's share off
  // the result.
  absl::StatusOr<Tensor> Transform(const Tensor& picture, int64_t multiple) const;
  // The same for several of one type, as one batch.
  absl::StatusOr<std::vector<Tensor>> Transform(const std::vector<Tensor>& pictures,
                                                int64_t multiple) const;

  // What a batch of that shape takes on the devices, beside the weights.
  absl::StatusOr<int64_t> TemporaryBytes(const Shape& batch) const;

 private:
  RunRequest RequestFor(const Tensor& fed) const;

  Session* session_;
  Output input_;
  Output output_;
  size_t input_index_;
};

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_PICTURE_FUNCTION_H_
