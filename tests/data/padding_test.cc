// Batches of sequences of different lengths.
#include "belfry/data/dataflow.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry {
namespace {

// Sample i is i + 1 sevens, and its length.
class Sevens final : public DataSource {
 public:
  int64_t size() const override { return 40; }
  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    return Datapoint{Tensor::Full(kI32, {index + 1}, 7), Tensor::Full(kI32, {}, index + 1)};
  }
};

TEST(Padding, GivesFewShapesAndKeepsTheValues) {
  const DataFlow samples(std::make_shared<Sevens>());
  EXPECT_ERROR(samples.Batch(4).Get(0), "use Padded");
  const DataFlow batches = samples.Padded({-1}, 24).Batch(4);
  std::vector<int64_t> lengths;
  for (int64_t i = 0; i < batches.size(); ++i) {
    const Datapoint batch = *Must(batches.Get(i)).value;
    const int64_t length = lengths.emplace_back(batch[0].shape()[1]);
    for (int64_t at = 0; at < 4 * length; ++at)
      ASSERT_EQ(batch[0].At(at), at % length < batch[1].At(at / length) ? 7 : -1);
  }
  EXPECT_THAT(lengths, testing::ElementsAre(8, 8, 16, 16, 24, 24, 32, 32, 64, 64));
}

}  // namespace
}  // namespace belfry
