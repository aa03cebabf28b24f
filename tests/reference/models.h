// The three models that a case may name.
#ifndef BELFRY_TESTS_REFERENCE_MODELS_H_
#define BELFRY_TESTS_REFERENCE_MODELS_H_

#include <utility>

#include "belfry/tests/reference/case.h"
#include "belfry/trainers/models.h"

namespace belfry::replay {

// dcgan and wgan_gp.
class Gan final : public GanModelDesc {
 public:
  explicit Gan(Settings settings) : settings_(std::move(settings)) {}

  InputSpecs Inputs() const override;
  GanLosses BuildGraph(const TowerInputs& in) const override;

 private:
  bool is_wasserstein() const { return settings_.model == "wgan_gp"; }
  Output Generator(const Output& z) const;
  Output Discriminator(const Output& images) const;

  Settings settings_;
};

class Dorefa final : public ModelDesc {
 public:
  static constexpr int64_t kClasses = 10;

  explicit Dorefa(Settings settings) : settings_(std::move(settings)) {}

  InputSpecs Inputs() const override;
  Output BuildGraph(const TowerInputs& in) const override;

 private:
  Settings settings_;
};

}  // namespace belfry::replay

#endif  // BELFRY_TESTS_REFERENCE_MODELS_H_
