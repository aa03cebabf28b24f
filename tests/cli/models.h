// Tiny models whose results can be told in advance.
#ifndef BELFRY_TESTS_CLI_MODELS_H_
#define BELFRY_TESTS_CLI_MODELS_H_

#include <cstdlib>
#include <fstream>

#include "belfry/belfry.h"

namespace belfry {

// Its features are the means of the columns.
class Classifier final : public ModelDesc, public Recipe {
 public:
  explicit Classifier(const Config& config) : twice_(config.Flag("create_twice", false)) {}

  InputSpecs Inputs() const override {
    return {{"image", kF32, {kAny, 8, 8, 1}}, {"label", kI32, {kAny}}};
  }
  Output BuildGraph(const TowerInputs& in) const override {
    const Output logit = in["image"] | FullyConnected("fc", 1);
    if (twice_) in["image"] | FullyConnected("fc", 1);
    Concat({ZerosLike(logit), logit}, 1) | Named("logits");
    Mean(in["image"], {1}) | Named("features");
    const Output label = Reshape(Cast(in["label"], kF32), {-1, 1});
    Equal(Greater(logit, 0), label) | Named("accuracy");
    return Mean(SigmoidCrossEntropy(logit, label));
  }
  std::vector<std::string> Metrics() const override { return {"accuracy"}; }

 private:
  bool twice_;
};

// Reads pictures of 12x12, which training crops anywhere and testing in the middle. Its logit is
// the crop's mean, and does not learn.
class Cropper final : public ModelDesc, public Recipe {
 public:
  explicit Cropper(const Config& config) : metric_(config.Text("metric", "brightness")) {}

  InputSpecs Inputs() const override {
    return {{"image", kF32, {kAny, 8, 8, 1}}, {"label", kI32, {kAny}}};
  }
  Output BuildGraph(const TowerInputs& in) const override {
    const Output logit =
        (Mean(in["image"], {1, 2}) + 0 * GetWeight("idle", {})) | Named("brightness");
    const Output logits = Concat({ZerosLike(logit), logit}, 1) | Named("logits");
    MatMul(logits, logits, {.transpose_a = true}) | Named("pairs");
    return Mean(SoftmaxCrossEntropy(logits, in["label"]));
  }
  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override {
    DatasetOptions options = request.options;
    options.format = {12, 12, 1};
    BELFRY_ASSIGN_OR_RETURN(Dataset data, OpenDataset(request.path, options));
    data.samples = data.samples.Augment({options.split == DataSplit::kTest
                                             ? augment::CenterCrop(8, 8)
                                             : augment::RandomCrop(8, 8, /*padding=*/9)});
    return data;
  }
  std::vector<std::string> Metrics() const override { return {metric_}; }

 private:
  std::string metric_;
};

// Resizes, crops and scales its pictures by code of its own. With `curved` that is no straight
// line.
class Normalizer final : public ModelDesc, public Recipe {
 public:
  explicit Normalizer(const Config& config) : is_curved_(config.Flag("curved", false)) {}

  InputSpecs Inputs() const override {
    return {{"image", kF32, {kAny, 6, 6, 3}}, {"label", kI32, {kAny}}};
  }
  Output BuildGraph(const TowerInputs& in) const override {
    return Mean(
        SoftmaxCrossEntropy(in["image"] | FullyConnected("fc", 2) | Named("logits"), in["label"]));
  }
  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override {
    BELFRY_ASSIGN_OR_RETURN(Dataset data, OpenDataset(request.path, request.options));
    data.samples = data.samples
                       .Augment({augment::ResizeShortSide(7, ResizeFilter::kBicubic),
                                 augment::CenterCrop(6, 6), augment::ToFloat(0, 1)})
                       .Map([is_curved = is_curved_](Datapoint sample) {
                         int next = 0;
                         for (float& level : sample[0].values<float>()) {
                           level = is_curved ? level * level : (level - 0.25 * (next++ % 3)) / 0.2;
                         }
                         return sample;
                       });
    return data;
  }

 private:
  bool is_curved_;
};

// The data is a file of numbers, of which it learns how many there are.
class NumbersTask final : public Task {
 public:
  NumbersTask() : Task("numbers") {}

  absl::Status Learn(const DataRequest& request) override {
    std::ifstream file(request.path);
    for (double number = 0; file >> number;) ++count;
    return absl::OkStatus();
  }
  absl::Status Recall(const TaskNotes& notes) override {
    count = std::stoi(notes.at("count"));
    return absl::OkStatus();
  }
  TaskNotes Describe(const TaskModel& /*model*/) const override {
    return {{"count", std::to_string(count)}};
  }
  absl::StatusOr<Dataset> Samples(const DataRequest& /*request*/) const override {
    return Dataset{DataFlow::FromArrays({Tensor::Full(kF32, {4, count}, 1)})};
  }
  absl::Status Sample(const TaskModel& model, const SampleRequest& request) const override {
    BELFRY_ASSIGN_OR_RETURN(const Tensor drawn, model.Draw("guess", request.count, 0));
    std::ofstream(request.out) << drawn.shape().ToString();
    return absl::OkStatus();
  }
  absl::StatusOr<Scores> Score(const TaskModel& /*model*/,
                               const ScoreRequest& /*request*/) const override {
    return Scores{{"count", 1.0 * count}};
  }
  ExportOptions Exported(const TaskModel& /*model*/) const override { return {{"guess"}}; }

  int64_t count = 0;
};

class Guesser final : public ModelDesc, public Recipe {
 public:
  std::shared_ptr<Task> GetTask() const override { return task_; }
  InputSpecs Inputs() const override { return {{"numbers", kF32, {kAny, task_->count}}}; }
  Output BuildGraph(const TowerInputs& in) const override {
    return Mean(Square((in["numbers"] + GetWeight("shift", {task_->count})) | Named("guess")));
  }

 private:
  std::shared_ptr<NumbersTask> task_ = std::make_shared<NumbersTask>();
};

// Its code changes with the variable SLOPE, and a callback of its adds a variable.
class Changeable final : public ModelDesc, public Recipe {
 public:
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, 8, 8, 1}}}; }
  Output BuildGraph(const TowerInputs& in) const override {
    const char* const slope = std::getenv("SLOPE");
    return GetWeight("w", {}) * (slope != nullptr ? std::stod(slope) : 1) +
           0 * Mean(Flatten(in["image"]) | Named("logits"));
  }
  Callbacks MakeCallbacks() const override {
    struct AddsVariable final : Callback {
      absl::Status SetupGraph(TrainLoop& /*loop*/) override {
        GetVariable("added", {}, {.role = VariableRole::kTrainerState});
        return absl::OkStatus();
      }
    };
    return {std::make_shared<AddsVariable>()};
  }
};

// Predicts its input.
class Copier final : public ModelDesc {
 public:
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, kAny, kAny, 1}}}; }
  Output BuildGraph(const TowerInputs& in) const override {
    return Mean(Square((in["image"] + GetWeight("shift", {})) | Named("prediction")));
  }
};

inline GanLosses Contest(const Output& real, const Output& fake) {
  const auto judge = [](const Output& pictures) {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    return pictures | GlobalAvgPool | FullyConnected("score", 1);
  };
  const Output on_real = judge(real);
  return SigmoidGanLosses(on_real, judge(fake));
}

inline Output GeneratorsNumber() {
  const VariableScope scope("gen");
  return GetWeight("number", {});
}

// Until it is trained, it draws the classes 0, 1 and 2 in the greys 0, 51 and 102.
class Painter final : public GanModelDesc, public Recipe {
 public:
  explicit Painter(const Config& config) : classes_(config.Integer("classes", 3)) {}

  InputSpecs Inputs() const override {
    return {{"image", kF32, {kAny, 8, 8, 1}}, {"label", kI32, {kAny}}};
  }
  GanLosses BuildGraph(const TowerInputs& in) const override {
    const Output grey = Reshape(Cast(in["label"], kF32), {-1, 1, 1, 1}) * 0.4 - 1;
    const Output fake = Tile(grey, {1, 8, 8, 1}) + GeneratorsNumber();
    return Contest(in["image"], fake | Named("samples"));
  }
  int64_t NumClasses() const override { return classes_; }

 private:
  int64_t classes_;
};

// A GAN that takes turns, with a lazy regularizer. The gradient of its fourth loss is the step.
class FourLosses final : public MultiLossModelDesc {
 public:
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, 8, 8, 1}}}; }
  std::vector<LossSpec> Losses() const override {
    return {{.name = "d", .scopes = {"discrim"}, .period = 2, .is_adversarial = true},
            {.name = "d_reg", .scopes = {"discrim"}, .period = 4, .optimizer_of = "d"},
            {.name = "g", .scopes = {"gen"}, .period = 2, .phase = 1, .is_adversarial = true},
            {.name = "drift", .scopes = {"drift"}}};
  }
  NamedLosses BuildGraph(const TowerInputs& in) const override {
    const Output real = in["image"];
    const Output step = Cast(GlobalStep(), kF32);
    const Output fake = Tanh(RandomNormal(DimsOf(real)) + GeneratorsNumber() + step / 8);
    const GanLosses losses = Contest(real, fake | Named("samples"));
    Mean(real, {1, 3}) | Named("logits");
    ScalarSummary("brightness", Mean(real));
    return {{"d", losses.discriminator},
            {"d_reg", RegularizeCost("/W$", L2Regularizer(1))},
            {"g", losses.generator},
            {"drift", GetWeight("drift/number", {}) * step}};
  }
};

class SignDescent final : public Optimizer {
 public:
  using Optimizer::Optimizer;
  Output Step(const Variable& /*variable*/, const Output& gradient, const Output& rate,
              OptimizerState& /*state*/) const override {
    return rate * (Greater(gradient, 0) - Less(gradient, 0));
  }
};

inline absl::Status RegisterOwnKinds() {
  BELFRY_RETURN_IF_ERROR(RegisterOptimizer({"sign", [](const OptimizerRequest& request) {
                                              return std::make_shared<SignDescent>(request.rate);
                                            }}));
  BELFRY_RETURN_IF_ERROR(RegisterSchedule({"doubling", [](const Config& /*section*/, double first) {
                                             return LearningRate([first](const Output& step) {
                                               return first * Pow(2, step);
                                             });
                                           }}));
  return RegisterAugmentor({"fill", [](const Config& section) {
                              return Augmentor{[grey = section.Number("grey", 0)](
                                                   std::span<Tensor> images, RandomStream&) {
                                images[0] = Tensor::Full(kU8, images[0].shape(), grey);
                                return absl::OkStatus();
                              }};
                            }});
}

// Draws pictures of 1024x1024, whose grey is the number of them that are drawn at once.
class Counter final : public GanModelDesc {
 public:
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, 1024, 1024, 1}}}; }
  GanLosses BuildGraph(const TowerInputs& in) const override {
    const Output count = Sum(Fill({DimOf(in["image"], 0)}, 1));
    const Output fake = ZerosLike(in["image"]) + count / 127.5 - 1 + GeneratorsNumber();
    return Contest(in["image"], fake | Named("samples"));
  }
};

// Doubles each pixel and multiplies it by a gain. It brings its own data, flat greys whose truth is
// their negative: 8 light ones to train on, and 2 dark ones held out.
class Doubler final : public GanModelDesc, public Recipe {
 public:
  InputSpecs Inputs() const override {
    return {{"small", kF32, {kAny, kAny, kAny, 1}}, {"large", kF32, {kAny, kAny, kAny, 1}}};
  }
  GanLosses BuildGraph(const TowerInputs& in) const override {
    const Output doubled = in["small"] | SpaceToDepth(4) | DepthToSpace(4) | ResizeNearest(2.0);
    const Output fake = doubled * GeneratorsNumber() | Named("prediction");
    L2Loss(fake, in["large"]) | Named("pretrain_loss");
    return Contest(in["large"], fake);
  }

  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override {
    if (!request.path.empty()) return Invalid("it takes no path");
    const bool held_out = request.options.split == DataSplit::kTest;
    const int64_t count = held_out ? 2 : 8;
    const double grey = held_out ? 51 : 255;
    return Dataset{DataFlow::FromArrays({Tensor::Full(kU8, {count, 4, 4, 1}, grey),
                                         Tensor::Full(kU8, {count, 8, 8, 1}, 255 - grey)})};
  }
  int64_t SizeMultiple() const override { return 4; }
  std::vector<std::string> Metrics() const override { return {"pretrain_loss"}; }
  absl::Status InitializeWeights(Session& session) const override {
    Log("The gain starts at 1.");
    return session.Set(*session.graph().FindVariable("gen/number"), Tensor::Scalar(1));
  }
};

}  // namespace belfry

#endif  // BELFRY_TESTS_CLI_MODELS_H_
