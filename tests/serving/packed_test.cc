// Packed and int8 exports against their floats, and the integer kernels against the reference.
#include <hwy/targets.h>

#include "belfry/backends/reference/interpreter.h"
#include "belfry/belfry.h"
#include "belfry/ops/integer_conv.h"
#include "belfry/serving/calibration.h"
#include "belfry/serving/export_file.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using internal::IntegerConv;

enum class Data { kRandom, kWithNans, kLargest };

// All NaNs get the same bits.
Tensor WithPlainNans(Tensor tensor) {
  std::ranges::replace_if(tensor.values<float>(), [](float x) { return std::isnan(x); }, NAN);
  return tensor;
}

void ExpectExact(const IntegerConv& conv, const Shape& shape, uint64_t seed, Data data) {
  const bool is_extreme = data == Data::kLargest;
  const Graph graph;
  const GraphScope scope(graph);
  const Shape codes = {conv.weights.BytesFor(conv.filter.num_elements())};
  const Output x = Placeholder("x", kF32, shape);
  const Output weights = Constant(is_extreme ? Tensor::Full(kU8, codes, seed % 2 * 255)
                                             : RandomTensor(codes, seed, 0, 256, kU8));
  const Output y =
      IntegerConvolve(x, weights, Fill({conv.filter[3]}, 0.5), Fill({conv.filter[3]}, 3), conv);
  Tensor input = is_extreme ? Tensor::Full(kF32, shape, 1e30)
                            : RandomTensor(shape, seed, conv.input.low - 1, conv.input.high + 1);
  RandomStream random(seed);
  for (int i = 0; i < 2 && data == Data::kWithNans; ++i)
    input.values<float>()[random.Below(shape.num_elements())] = NAN;
  const RunRequest request{.fetches = {y}, .feeds = {{x, input}}};
  const Tensor want = WithPlainNans(Must(internal::reference::Interpreter(graph).Run(request))[0]);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_TRUE(WithPlainNans(Must(NewSession(graph, kChecked).Run(request))[0]).SameBits(want))
        << seed << " on " << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(IntegerConvTest, IsExactForAnyShapeAndCodingAndPassesOnNans) {
  const std::vector<std::pair<internal::WeightCoding, internal::InputCoding>> codings = {
      {{1}, {1, 0, 1}},   {{1}, {1, 0, 3}},  {{1}, {1, -9, 22}},
      {{1}, {1, 0, 255}}, {{3}, {1, 0, 15}}, {{7, false}, {1, -100, 155}}};
  RandomStream random(0);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random.Below(most)); };
  for (int seed = 0; seed < 90; ++seed) {
    const auto& [weights, input] = codings[seed % codings.size()];
    const int64_t groups = up_to(2);
    const Shape filter = {up_to(3), up_to(3), up_to(20), groups * up_to(80)};
    const Window window = {{up_to(2), up_to(3)},
                           up_to(2) == 1 ? kSame : Padding{false, 0, 2, 3, 0},
                           {up_to(2), up_to(2)}};
    ExpectExact({filter, window, weights, input},
                {up_to(3), 4 + up_to(5), 4 + up_to(5), groups * filter[2]}, seed,
                seed < 60 ? Data::kRandom : Data::kWithNans);
  }
}

TEST(IntegerConvTest, LongSumsOfTheLargestLevelsDoNotOverflow) {
  for (const int seed : {0, 1}) {
    ExpectExact({{1, 1, 30'000, 9}, {}, {1}, {1, 0, 3}}, {9, 1, 1, 30'000}, seed, Data::kLargest);
    ExpectExact({{1, 1, 3000, 9}, {}, {1}, {1, 0, 31}}, {9, 1, 1, 3000}, seed, Data::kLargest);
    ExpectExact({{1, 1, 1000, 9}, {}, {7, false}, {1, 0, 255}}, {9, 1, 1, 1000}, seed,
                Data::kLargest);
  }
}

class Net final : public ModelDesc {
 public:
  Net(int weight_bits, int activation_bits)
      : weight_bits_(weight_bits), activation_bits_(activation_bits) {}

  InputSpecs Inputs() const override {
    return {{"image", kF32, {kAny, 8, 8, 3}}, {"label", kI32, {kAny}}};
  }

  Output BuildGraph(const TowerInputs& in) const override {
    const RemapVariables quantized(QuantizeWeights(weight_bits_, "^q./W$"));
    const Layer rounded = QuantizeActivations(activation_bits_);
    Output x = in["image"] | Conv2D("first", 32) | BatchNorm("bn0") | Relu;
    x = x | rounded | Conv2D("q1", 32, {.groups = 2}) | BatchNorm("bn1") | PReLU("prelu", 0.25);
    x = x | rounded | MaxPool(2) | Conv2D("q2", 32) | BatchNorm("bn2");
    x = x | ResizeNearest(2) | AvgPool(2) | Conv2DTranspose("q3", 32) | BatchNorm("bn3") | Relu;
    x = x | rounded | FullyConnected("q4", 64) | BatchNorm("bn4") | Relu;
    return Mean(SoftmaxCrossEntropy(x | FullyConnected("last", 4) | Named("logits"), in["label"]));
  }

 private:
  int weight_bits_;
  int activation_bits_;
};

struct Trained {
  Trained(int weight_bits, int activation_bits) : net(weight_bits, activation_bits) {
    for (int step = 0; step < 10; ++step) EXPECT_OK(trainer.Step(Batch(step)));
  }

  static Datapoint Batch(int seed) {
    return {RandomTensor({16, 8, 8, 3}, seed), RandomTensor({16}, seed, 0, 4, kI32)};
  }

  int IntegerProducts() const {
    return static_cast<int>(std::ranges::count(Must(internal::ReadExport(path)).graph.operations(),
                                               internal::kIntegerConvOp, &Operation::op));
  }

  const LogCapture quiet{[](std::string_view) {}};
  const Net net;
  Trainer trainer = SimpleTrainer(net, {Adam(0.01)});
  const Inference inference = trainer.BuildInference();
  const Scratch scratch;
  const std::filesystem::path path = scratch / "net.belfry";
};

TEST(PackedExport, IsSmallAndGivesWhatItsFloatsGive) {
  for (const auto& [weight_bits, activation_bits, products] :
       {std::tuple{1, 2, 3}, {2, 4, 3}, {3, 1, 3}, {1, 32, 0}, {9, 32, 0}}) {
    SCOPED_TRACE(absl::StrCat(weight_bits, ",", activation_bits));
    const Trained model(weight_bits, activation_bits);
    ASSERT_OK(ExportModel(model.inference, model.path, {{"logits"}}));
    EXPECT_EQ(model.IntegerProducts(), products);
    constexpr int kQuantizedWeights = 9 * 16 * 32 + 2 * 9 * 32 * 32 + 512 * 64;
    EXPECT_LT(std::filesystem::file_size(model.path),
              internal::WeightCoding{weight_bits}.BytesFor(kQuantizedWeights) + 24'000);
    const Tensor images = Trained::Batch(99)[0];
    const Tensor want = Must(model.inference.Run({images}, {"logits"}))[0];
    for (const DeviceName& device : {Cpu(0), DeviceName{"sim", 0}}) {
      const Tensor got = Must(Must(Predictor::Load(model.path, {device})).Run({images}))[0];
      // The float run's own rounding errors may tip a rare activation over a threshold.
      int same = 0;
      for (int row = 0; row < 16; ++row)
        same += Close(got.Rows(row, 1), want.Rows(row, 1), 1e-5) ? 1 : 0;
      EXPECT_GE(same, activation_bits == 32 ? 16 : 14);
    }
  }
}

TEST(Int8Export, StaysWithinItsToleranceByLeavingLayersInFloat) {
  const Trained model(32, 32);
  const Datapoint batch = Trained::Batch(0);
  const auto error_within = [&](double tolerance) {
    EXPECT_OK(
        ExportModel(model.inference, model.path,
                    {.outputs = {"logits"}, .int8_samples = {batch}, .int8_tolerance = tolerance}));
    internal::RelativeError error;
    error.Add(Must(Must(Predictor::Load(model.path)).Run({batch[0]})),
              Must(model.inference.Run(batch, {"logits"})));
    return error.value();
  };
  const double all = error_within(1);
  EXPECT_EQ(model.IntegerProducts(), 5);
  EXPECT_LT(all, 0.05);
  EXPECT_LT(error_within(0.8 * all), 0.81 * all);
  EXPECT_THAT(model.IntegerProducts(), testing::AllOf(testing::Gt(0), testing::Lt(5)));
  EXPECT_ERROR(ExportModel(model.inference, model.scratch / "net.onnx",
                           {.outputs = {"logits"}, .int8_samples = {batch}}),
               "ONNX keeps floats");
}

// The file has both packed forms of W[16, 2], whose columns are 1, -1, 1, ... and all 2. It gives
// x W, and the same of x rounded to two bits.
TEST(StoredExport, OfVersionTwoStillPredicts) {
  Tensor x(kF32, {1, 16});
  std::ranges::copy(std::array{0.3F, 2.0F}, x.values<float>().begin());
  const std::vector<Tensor> results =
      Must(Must(Predictor::Load("tests/serving/export-v2.belfry")).Run({x}));
  EXPECT_THAT(ValuesOf(results[0]), AreNear({-1.7, 4.6}));
  EXPECT_THAT(ValuesOf(results[1]), AreNear({-2.0 / 3, 8.0 / 3}));
}

}  // namespace
}  // namespace belfry
