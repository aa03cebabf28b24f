// Small models, and ways to compare what trainers make of them.
#ifndef BELFRY_TESTS_TRAINERS_MODELS_H_
#define BELFRY_TESTS_TRAINERS_MODELS_H_

#include <map>
#include <string>
#include <vector>

#include "belfry/graph/variables.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/tests/support/graph_test.h"
#include "belfry/trainers/models.h"

namespace belfry {

// Keeps the log off the terminal.
class TrainerTest : public testing::Test {
 protected:
  std::string log;
  LogCapture capture{[this](std::string_view message) { absl::StrAppend(&log, message, "\n"); }};
};

// fake = g, g_loss = d * fake and d_loss = -d * fake, from gen/g = 1 and discrim/d = 2.
class ProductGan final : public GanModelDesc {
 public:
  InputSpecs Inputs() const override { return {}; }
  GanLosses BuildGraph(const TowerInputs& in) const override;
};

// Half the mean squared distance of the samples x [?, 2] from (net/W, net/b), which start at
// (1, -2). The gradient is that point less the samples' mean.
class Bowl final : public ModelDesc {
 public:
  InputSpecs Inputs() const override { return {{"x", kF32, {kAny, 2}}}; }
  Output BuildGraph(const TowerInputs& in) const override;
};

enum class Norm { kNone, kPerTower, kSynchronized };

struct SmallGanOptions {
  Norm norm = Norm::kNone;  // In both networks.
  bool penalty = false;     // WGAN-GP's losses.
  bool random = false;      // Draws its own noise, and has dropout.
};

// A DCGAN of 8 x 8 pictures.
class SmallGan final : public GanModelDesc {
 public:
  explicit SmallGan(SmallGanOptions options = {}) : options_(options) {}

  static Datapoint Batch(int64_t samples, uint64_t seed);

  InputSpecs Inputs() const override;
  GanLosses BuildGraph(const TowerInputs& in) const override;

 private:
  Output Normalized(const Output& x) const;
  Output Discriminator(const Output& images) const;

  SmallGanOptions options_;
};

// A tower with the input x [?, 1], and a batch for it.
TowerFunc TowerOf(const std::function<std::vector<Output>(Output x)>& function);
Datapoint Column(const std::vector<float>& values);
// A trainable scalar.
Output Weight(std::string_view name, double initial);

// Every replication with every aggregation, under `schedule`.
std::vector<TrainerOptions> AllKinds(const DeviceList& devices,
                                     Schedule schedule = Schedule::kSimultaneous);
std::string Describe(const TrainerOptions& options);

std::vector<double> Stored(Trainer& trainer, std::string_view variable);

using State = std::map<std::string, Tensor>;

// Every variable whose name holds `part`, but for the towers' copies.
State StateOf(Session& session, std::string_view part = "");
// The weights and the moving statistics.
State ModelOf(Trainer& trainer);

// Each run takes SmallGan's next batch.
void TrainGan(Trainer& trainer, int steps, int64_t samples);

testing::AssertionResult SameBits(const State& got, const State& want);
// Whether `want` has moved from `start`, and each variable of `got` lies within a thousandth of
// that variable's move from it, or within rounding.
testing::AssertionResult MovedAlike(const State& start, const State& got, const State& want);
// Whether there are copies, and each has the bits of its primary.
testing::AssertionResult ReplicasAgree(Trainer& trainer);

}  // namespace belfry

#endif  // BELFRY_TESTS_TRAINERS_MODELS_H_
