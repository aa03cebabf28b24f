#include "belfry/examples/table_gan/table_gan.h"

#include <algorithm>
#include <cmath>

namespace examples {
namespace {

using namespace belfry;
using absl::StrCat;

constexpr double kTemperature = 0.2;

Layer ChoicesOf(const TableColumn& column) {
  return Slice(1, column.first, column.first + column.choices);
}

class TableGan final : public GanModelDesc, public Recipe {
 public:
  explicit TableGan(const Config& config)
      : table_(std::make_shared<TableTask>(
            TableOptions{config.Texts("categories", {}),
                         static_cast<int>(config.Integer("max_modes", 10, {1, 100}))})),
        noise_size_(config.Integer("noise_size", 32, {1, 4096})),
        width_(config.Integer("width", 128, {1, 4096})),
        penalty_(config.Number("penalty", 10, {0})) {}

  std::shared_ptr<Task> GetTask() const override { return table_; }
  InputSpecs Inputs() const override { return {{"row", kF32, {kAny, table_->width()}}}; }

  // A row's condition is its choice in one column, which is picked at random. A generated row is
  // told a choice that is drawn by the column's shares, and pays for missing it.
  GanLosses BuildGraph(const TowerInputs& in) const override {
    const Output real = in["row"];
    const Dim batch = DimOf(real, 0);
    const Output picked = PickColumn(batch);
    const Output condition = picked * DrawChoices(batch);
    const Output logits = Generator(Concat({RandomNormal({batch, noise_size_}), condition}, 1));

    const Output noisy = logits + RandomGumbel({batch, table_->width()});
    std::vector<Output> parts;
    std::vector<Output> misses;
    for (const TableColumn& column : table_->columns()) {
      const Layer choices = ChoicesOf(column);
      parts.push_back(Softmax(choices(noisy) / kTemperature));
      misses.push_back(Mean(SoftmaxCrossEntropy(choices(logits), choices(condition))));
      const int64_t offset = column.first + column.choices;
      if (column.has_offset) parts.push_back(Tanh(Slice(logits, 1, offset, offset + 1)));
    }
    const Output fake = Concat(parts, 1) | Named("rows");

    const Output real_pair = Concat({real, picked * real}, 1);
    const Output fake_pair = Concat({fake, condition}, 1);
    const Output mixed = RandomMix(real_pair, fake_pair);
    const Output on_real = Critic(real_pair);
    const GanLosses contest = WassersteinGanLosses(on_real, Critic(fake_pair));
    return {contest.generator + AddN(misses),
            contest.discriminator + penalty_ * GradientPenalty(Critic(mixed), mixed)};
  }

 private:
  // For each row, 1 at the places of one column's choices.
  Output PickColumn(const Dim& batch) const {
    const std::vector<TableColumn>& columns = table_->columns();
    const int64_t count = std::ssize(columns);
    Tensor owners = Tensor::Full(kF32, {table_->width()}, -1);
    for (int64_t i = 0; i < count; ++i) {
      std::fill_n(&owners.values<float>()[columns[i].first], columns[i].choices, i);
    }
    return Equal(Minimum(Floor(RandomUniform({batch, 1}) * count), count - 1), Constant(owners));
  }

  // For each row and column, 1 at a choice that is drawn by the shares of the training rows.
  Output DrawChoices(const Dim& batch) const {
    Tensor from(kF32, {table_->width()});
    Tensor to(kF32, {table_->width()});
    for (const TableColumn& column : table_->columns()) {
      double sum = 0;
      for (int64_t i = 0; i < column.choices; ++i) {
        from.values<float>()[column.first + i] = sum;
        sum += column.shares[i];
        to.values<float>()[column.first + i] = i + 1 < column.choices ? sum : 2;
      }
    }
    const Output draw =
        RandomUniform({batch, 1});  // One serves all: a row keeps a single column's.
    return GreaterEqual(draw, Constant(from)) * Less(draw, Constant(to));
  }

  Output Generator(Output x) const {
    const VariableScope scope("gen");
    for (int i = 0; i < 2; ++i) {
      x = Concat(
          {x | FullyConnected(StrCat("fc", i), width_) | BatchNorm(StrCat("bn", i)) | Relu, x}, 1);
    }
    return x | FullyConnected("out", table_->width(), {.init = NormalInit(0.02)});
  }

  Output Critic(Output x) const {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    for (int i = 0; i < 2; ++i) x = x | FullyConnected(StrCat("fc", i), width_) | LeakyRelu(0.2);
    return x | FullyConnected("score", 1);
  }

  std::shared_ptr<TableTask> table_;
  int64_t noise_size_;
  int64_t width_;
  double penalty_;
};

}  // namespace

Model TableGanModel() { return Model::Of<TableGan>("table_gan"); }

}  // namespace examples
