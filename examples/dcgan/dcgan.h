// DCGAN (Radford et al., 2015), for square pictures. Other examples reuse its two networks.
#ifndef BELFRY_EXAMPLES_DCGAN_DCGAN_H_
#define BELFRY_EXAMPLES_DCGAN_DCGAN_H_

#include <cstdint>
#include <functional>
#include <string>

#include "belfry/belfry.h"

namespace examples {

belfry::Model DcganModel();

class Dcgan : public belfry::GanModelDesc {
 public:
  explicit Dcgan(const belfry::Config& config);

  belfry::InputSpecs Inputs() const override;
  belfry::GanLosses BuildGraph(const belfry::TowerInputs& in) const override;

 protected:
  // Makes the normalization layer of a stage, from the stage's number.
  using Normalization = std::function<belfry::Layer(const std::string& number)>;

  // A row for each of `images`.
  belfry::Output Noise(const belfry::Output& images) const;
  belfry::Output Generator(const belfry::Output& z) const;
  // The discriminator without its last layer. `normalization` may be null.
  belfry::Output Downsample(const belfry::Output& images, const Normalization& normalization) const;

 private:
  int64_t side_;
  int64_t channels_;
  int64_t width_;
  int64_t noise_size_;
  int stages_ = 0;
};

}  // namespace examples

#endif  // BELFRY_EXAMPLES_DCGAN_DCGAN_H_
