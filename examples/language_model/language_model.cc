#include "belfry/examples/language_model/language_model.h"

#include <numbers>

namespace examples {
namespace {

using namespace belfry;

class BytePredictor final : public ModelDesc, public Recipe {
 public:
  explicit BytePredictor(const Config& config)
      : text_(std::make_shared<TextTask>(TextOptions{config.Integer("context", 128, {1, 65536}),
                                                     config.Flag("by_lines", false)})),
        is_recurrent_(config.Choice("network", {"transformer", "lstm"}) == "lstm"),
        width_(config.Integer("width", 128, {1, 16384})),
        layers_(static_cast<int>(config.Integer("layers", 4, {1, 128}))),
        heads_(config.Integer("heads", 4, {1, 256})),
        dropout_(config.Number("dropout", 0, {0, 0.9})) {
    if (!is_recurrent_ && width_ % (2 * heads_) != 0)
      config.Refuse("width", "must be a multiple of twice the heads");
  }

  std::shared_ptr<Task> GetTask() const override { return text_; }
  InputSpecs Inputs() const override {
    return {{"bytes", kI32, {kAny, kAny}}, {"next", kI32, {kAny, kAny}}};
  }
  std::vector<std::string> Metrics() const override { return {"bits_per_byte"}; }

  Output BuildGraph(const TowerInputs& in) const override {
    const Output features = is_recurrent_ ? Recurrent(in["bytes"]) : Transformer(in["bytes"]);
    const Output logits = features | Linear("head", TextTask::kBytes) | Named("logits");
    const CrossEntropyLoss loss =
        CrossEntropy(logits, in["next"], {.ignored_label = TextTask::kPadding});
    ScalarSummary("bits_per_byte",
                  Weighted(loss.mean / std::numbers::ln2, loss.weight) | Named("bits_per_byte"));
    return Weighted(loss.mean, loss.weight);
  }

 private:
  Output Transformer(const Output& bytes) const {
    const ArgScope<DenseOptions> dense({.bias = false});
    Output x = bytes | Embedding("embedding", TextTask::kBytes, width_, {.init = NormalInit(0.3)});
    for (int i = 0; i < layers_; ++i) {
      const VariableScope block(absl::StrCat("block", i));
      x = x + (x | RmsNorm("norm0") |
               MultiHeadAttention(
                   "attention", heads_,
                   {.causal = true, .rotary = RotaryOptions{.base = 1000}, .bias = false}) |
               Dropout(dropout_));
      x = x + (x | RmsNorm("norm1") | Linear("up", 4 * width_) | Gelu | Linear("down", width_) |
               Dropout(dropout_));
    }
    return x | RmsNorm("norm");
  }

  Output Recurrent(const Output& bytes) const {
    return bytes | Embedding("embedding", TextTask::kBytes, (width_ + 3) / 4) |
           Lstm("lstm", width_, {.layers = layers_, .dropout = dropout_}) | Dropout(dropout_);
  }

  std::shared_ptr<TextTask> text_;
  bool is_recurrent_;
  int64_t width_;
  int layers_;
  int64_t heads_;
  double dropout_;
};

}  // namespace

Model LanguageModel() { return Model::Of<BytePredictor>("language_model"); }

}  // namespace examples
