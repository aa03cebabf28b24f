#include "belfry/backends/gpu/engines.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"

namespace belfry::internal::gpu {
namespace {

constexpr int kMaxTimedEngines = 8;
constexpr int kTimedLaunches = 5;
// If so many get an epilogue wrong, the product is better off without it.
constexpr int kMaxWrongWithEpilogue = 2;

// All that decides which engines there are and what they compute.
std::string Describe(const Product& product, const GpuOptions& options) {
  std::string text = absl::StrCat(
      std::visit([](const auto& terms) { return Literal(terms); }, TermsOf(product)), " ",
      Literal(product.operands), Literal(product.result), product.tf32, options.deterministic);
  if (product.epilogue) absl::StrAppend(&text, " bias ", product.epilogue->slope.value_or(NAN));
  return text;
}

// It fits a double.
uint64_t IdOf(const Engine& engine) { return Digest(engine.name) >> 16; }

class Chooser {
 public:
  Chooser(Gpu& gpu, const Product& product)
      : gpu_(gpu), product_(product), problem_(Describe(product, gpu.options())) {
    const Terms terms = TermsOf(product);
    const std::array<int64_t, 3> sizes = SizesOf(terms);
    const auto add = [&](Storage storage, int64_t count, bool is_written) {
      const Element element = ElementOf(kF32, storage);
      slots_.push_back(
          {Slot::Home::kInput, std::ssize(slots_), element, count * SizeOf(element), is_written});
    };
    add(product.operands, sizes[0], false);
    add(product.operands, sizes[1], false);
    add(product.result, sizes[2], true);
    if (product.epilogue) add(product.result, ChannelsOf(terms), false);
    expectation_ = ExpectationOf(terms, slots_, product.tf32, product.epilogue);
    if (std::holds_alternative<MatMulGeometry>(product.shape)) std::swap(slots_[0], slots_[1]);
  }

  ProgramOr Choose(EngineChoices* choices) {
    BELFRY_ASSIGN_OR_RETURN(std::vector<Engine> engines, gpu_.ListEngines(product_));
    Verdicts* const verdicts = gpu_.verdicts();
    if (!gpu_.options().autotune || engines.empty()) return Best(engines, 1);

    const std::string key = absl::StrFormat("%016x", Digest(problem_));
    const std::string subject = absl::StrCat("the fastest of ", engines[0].name, " for ", problem_);
    const auto find = [&](std::optional<double> id) {
      return std::ranges::find(engines, id,
                               [](const Engine& e) { return static_cast<double>(IdOf(e)); });
    };
    auto earlier = engines.end();
    if (choices != nullptr && choices->contains(key)) earlier = find(choices->at(key));
    if (earlier == engines.end() && verdicts != nullptr) earlier = find(verdicts->Find(subject));
    const bool is_known = earlier != engines.end();
    if (is_known) std::rotate(engines.begin(), earlier, earlier + 1);
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Program> best,
                            Best(engines, is_known ? 1 : kMaxTimedEngines));
    if (!is_known && verdicts != nullptr) verdicts->Record(subject, chosen_);
    if (choices != nullptr) (*choices)[key] = static_cast<double>(chosen_);
    return best;
  }

 private:
  // The fastest of the first `most` that are right.
  ProgramOr Best(std::span<const Engine> engines, int most) {
    ProgramOr best = absl::UnimplementedError("the library has no engine for it");
    double least = std::numeric_limits<double>::infinity();
    int wrong = 0;
    for (const Engine& engine : engines) {
      ProgramOr program = BuildIfRight(engine);
      if (absl::IsUnimplemented(program.status()) || absl::IsDataLoss(program.status())) {
        if (!best.ok()) best = absl::UnimplementedError(program.status().message());
        wrong += absl::IsDataLoss(program.status()) ? 1 : 0;
        if (product_.epilogue && wrong == kMaxWrongWithEpilogue) break;
        continue;
      }
      BELFRY_RETURN_IF_ERROR(WithContext(program.status(), engine.name));
      double seconds = 0;
      if (most > 1 || best.ok()) {
        BELFRY_ASSIGN_OR_RETURN(seconds, Time(**program));
      }
      if (seconds < least) {
        least = seconds;
        best = std::move(program);
        chosen_ = IdOf(engine);
      }
      if (--most == 0) break;
    }
    return best;
  }

  // DataLoss if it is wrong.
  ProgramOr BuildIfRight(const Engine& engine) {
    Verdicts* const verdicts = gpu_.verdicts();
    if (verdicts == nullptr) return engine.build();
    const std::string subject = absl::StrCat(engine.name, " for ", problem_);
    const std::optional<uint64_t> verdict = verdicts->Find(subject);
    if (verdict == Verdicts::kWrong) return absl::DataLossError(engine.name + " computes wrongly");
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Program> program, engine.build());
    if (verdict) return program;
    const absl::Status status = Check(*program);
    if (absl::IsDataLoss(status)) {
      Log(absl::StrCat("Passing over ", engine.name, " on ", gpu_.identity(), ": on seeded data, ",
                       status.message(), "."));
      verdicts->Record(subject, Verdicts::kWrong);
    }
    BELFRY_RETURN_IF_ERROR(status);
    verdicts->Record(subject, Verdicts::kRight);
    return program;
  }

  absl::StatusOr<std::vector<Operand>> OperandsFor(const Program& program) {
    if (!trial_) {
      BELFRY_ASSIGN_OR_RETURN(trial_, Trial::Prepare(gpu_, {&expectation_, 1}));
    }
    trial_->Release(workspace_);
    workspace_.bytes = program.workspace_bytes().value_or(0);
    std::vector<Slot> slots = slots_;
    slots.push_back(workspace_);
    return trial_->OperandsFor(slots);
  }

  absl::Status Check(Program& program) {
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Operand> operands, OperandsFor(program));
    std::optional<uint32_t> first;
    for (int run = 0; run < (gpu_.options().deterministic ? 2 : 1); ++run) {
      BELFRY_RETURN_IF_ERROR(trial_->SpoilResults());
      BELFRY_RETURN_IF_ERROR(program.Launch(trial_->stream(), operands));
      BELFRY_RETURN_IF_ERROR(trial_->Compare());
      if (first.value_or(trial_->checksum()) != trial_->checksum()) {
        return absl::DataLossError("the product has other bits in a second run");
      }
      first = trial_->checksum();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<double> Time(Program& program) {
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Operand> operands, OperandsFor(program));
    DriverStream& stream = trial_->stream();
    BELFRY_RETURN_IF_ERROR(program.Launch(stream, operands));  // It may have to load its code.
    return stream.Time([&] {
      absl::Status status;
      for (int i = 0; i < kTimedLaunches; ++i) status.Update(program.Launch(stream, operands));
      return status;
    });
  }

  Gpu& gpu_;
  const Product& product_;
  std::string problem_;
  std::vector<Slot> slots_;
  Slot workspace_ = {Slot::Home::kScratch, 0, Element::kU8, 0, true};
  Expectation expectation_;
  std::optional<Trial> trial_;
  uint64_t chosen_ = 0;
};

}  // namespace

Terms TermsOf(const Product& product) {
  if (const auto* const c = std::get_if<Convolution>(&product.shape)) {
    return device::ConvTerms{c->geometry, c->pass, /*outputs_first=*/true};
  }
  return device::MatMulTerms{Exchanged(std::get<MatMulGeometry>(product.shape))};
}

ProgramOr ChooseEngine(Gpu& gpu, const Product& product, EngineChoices* choices) {
  return Chooser(gpu, product).Choose(choices);
}

}  // namespace belfry::internal::gpu
