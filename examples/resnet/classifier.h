// What classifiers of square pictures share: the data, the cost, and top-1 and top-5 error.
#ifndef BELFRY_EXAMPLES_RESNET_CLASSIFIER_H_
#define BELFRY_EXAMPLES_RESNET_CLASSIFIER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "belfry/belfry.h"

namespace examples {

class Classifier : public belfry::ModelDesc, public belfry::Recipe {
 public:
  explicit Classifier(const belfry::Config& config);

  belfry::InputSpecs Inputs() const override;
  belfry::Output BuildGraph(const belfry::TowerInputs& in) const override;
  absl::StatusOr<belfry::Dataset> Samples(const belfry::DataRequest& request) const override;
  int64_t NumClasses() const override { return classes_; }
  std::string KeyForClasses() const override { return "classes"; }
  std::vector<std::string> Metrics() const override { return {"top1_error", "top5_error"}; }

 private:
  virtual belfry::Output Logits(const belfry::Output& images) const = 0;

  int64_t side_;
  int64_t margin_;
  int64_t channels_;
  int64_t classes_;
};

}  // namespace examples

#endif  // BELFRY_EXAMPLES_RESNET_CLASSIFIER_H_
