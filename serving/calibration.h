// Choosing, by samples, which of a float model's products go to eight bits.
#ifndef BELFRY_SERVING_CALIBRATION_H_
#define BELFRY_SERVING_CALIBRATION_H_

#include <span>

#include "belfry/serving/integer_products.h"
#include "belfry/trainers/trainer.h"

namespace belfry::internal {

// The root mean square of a difference, as a share of the deviation of the exact values. It is the
// largest over the outputs.
class RelativeError {
 public:
  void Add(std::span<const Tensor> outputs, std::span<const Tensor> exact);
  double value() const;

 private:
  struct Sums {
    double count = 0;
    double values = 0;
    double squares = 0;
    double errors = 0;
  };
  std::vector<Sums> by_output_;
};

// Each batch has a tensor for each of the graph's inputs. The products that add the most error stay
// in float, and are logged, until the outputs' RelativeError on the batches is within `tolerance`.
absl::StatusOr<FrozenGraph> CalibrateInt8(const FrozenGraph& frozen,
                                          std::span<const Datapoint> batches, double tolerance);

}  // namespace belfry::internal

#endif  // BELFRY_SERVING_CALIBRATION_H_
