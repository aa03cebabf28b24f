// Matrix products and convolutions.
//
// Each goes to a library if it can: with its epilogue or else without, and a convolution as it is
// or else with its padding written out. Kernels of ours before and after the call make up the
// difference. The last resort is a plain kernel.
#include "belfry/backends/gpu/engines.h"
#include "belfry/backends/gpu/kernels.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/node_geometry.h"

namespace belfry::internal::gpu {
namespace {

// The images of `from` among the padding of `to`, or cut out of their own.
void AddReframing(const Slot& images, const ConvGeometry& from, const Slot& result,
                  const ConvGeometry& to, Sequence& sequence) {
  const int64_t channels = from.in_channels;
  const device::Reframe body = {images.At(0),
                                result.At(1),
                                from.h.input,
                                from.w.input,
                                channels,
                                to.h.input,
                                to.w.input,
                                from.h.pad - to.h.pad,
                                from.w.pad - to.w.pad,
                                LanesFor(channels, Narrower(images.element, result.element))};
  sequence.Add(CodeOfThreads(body, result.count() / body.lanes),
               {images.Written(false), result.Written()});
  const auto consult = [=](std::span<const Tensor> inputs) -> absl::StatusOr<Oracle> {
    return [=](int /*result*/, int64_t i) {
      const int64_t column = i / channels % to.w.input - body.left;
      const int64_t row = i / channels / to.w.input % to.h.input - body.top;
      const int64_t image = i / channels / to.w.input / to.h.input;
      if (row < 0 || row >= from.h.input || column < 0 || column >= from.w.input)
        return Estimate{0};
      return Estimate{inputs[0].At(
          ((image * from.h.input + row) * from.w.input + column) * channels + i % channels)};
    };
  };
  sequence.Expect({"the padding of images", {{images}}, {result}, consult});
}

class ProductBuilder {
 public:
  ProductBuilder(const OpSpec& spec, const Terms& terms, Sequence& sequence)
      : spec_(spec),
        terms_(terms),
        sequence_(sequence),
        output_(sequence.Output(0, spec.output)),
        storage_(spec.allows_bfloat16 ? Storage::kBFloat16 : Storage::kF32) {}

  absl::Status Build() {
    const bool suits_a_library = spec_.output.dtype == kF32 && output_.bytes > 0 &&
                                 spec_.inputs[0].bytes() > 0 && spec_.inputs[1].bytes() > 0;
    if (suits_a_library) {
      const auto* const conv = std::get_if<device::ConvTerms>(&terms_);
      const absl::Status status = conv != nullptr ? AddConvolution(*conv) : AddMatMul();
      if (!absl::IsUnimplemented(status)) return status;
      Log(absl::StrCat("Warning: ", spec_.op, " of ", spec_.inputs[0].shape, " and ",
                       spec_.inputs[1].shape, " gets a slow GPU kernel: ", status.message()));
    }
    AddPlainKernel();
    return absl::OkStatus();
  }

 private:
  int BiasIndex() const { return static_cast<int>(spec_.inputs.size()); }
  TensorType BiasType() const { return {kF32, {ChannelsOf(terms_)}}; }

  // Leaves the epilogue in `product` only if the library takes it.
  ProgramOr Choose(Product& product) const {
    ProgramOr program = ChooseEngine(sequence_.gpu(), product, spec_.engine_choices);
    if (!absl::IsUnimplemented(program.status()) || !product.epilogue) return program;
    product.epilogue.reset();
    return ChooseEngine(sequence_.gpu(), product, spec_.engine_choices);
  }

  // An input as the library wants it: in that storage, and transposed if it has `rows`. It is
  // packed once for all products that read it.
  Slot Packed(int input, const TensorType& type, Storage storage, int64_t rows = 0) {
    const Slot given = sequence_.Input(input, type);
    if (rows == 0 && given.element == ElementOf(kF32, storage)) return given;
    Sequence packer(sequence_.gpu(), {{spec_.storages.input(input)}, {storage}});
    const Slot packed = packer.Output(0, type);
    if (rows == 0) {
      AddConversion(packer.Input(0, type), packed, packer);
    } else {
      AddTransposition(packer.Input(0, type), packed, rows, packer);
    }
    return sequence_.PackInput(input, absl::StrCat(Literal(storage), " by ", rows),
                               std::move(packer), packed);
  }

  void AddCall(std::unique_ptr<Program> program, const Product& product, std::vector<Slot> slots) {
    slots[2] = slots[2].Written();
    if (product.epilogue) slots.push_back(Packed(BiasIndex(), BiasType(), product.result));
    sequence_.AddCheckedCall(std::move(program), std::move(slots));
  }

  // Where the sums go if the epilogue is left to Finish().
  Slot SumsFor(bool lacks_epilogue, Element element) {
    const bool is_final = !lacks_epilogue && element == output_.element;
    return is_final ? output_ : sequence_.Scratch(element, output_.count());
  }

  void Finish(const Slot& sums, bool lacks_epilogue) {
    if (sums.home == Slot::Home::kOutput) return;
    if (!lacks_epilogue) return AddConversion(sums, output_, sequence_);
    const Shape& shape = spec_.output.shape;
    LoopProgram loop = {.shape = shape, .inputs = {shape, BiasType().shape}};
    std::vector<Slot> inputs = {sums, sequence_.Input(BiasIndex(), BiasType())};
    const std::optional<float> slope = spec_.epilogue->slope;
    if (slope.value_or(0) != 0) {
      loop.inputs.emplace_back();
      inputs.push_back(sequence_.Upload(std::as_bytes(std::span(&*slope, 1)), Element::kF32));
    }
    const int biased = static_cast<int>(inputs.size());
    loop.ops = {{Elementwise::kAdd, {0, 1}}};
    if (slope)
      loop.ops.push_back({*slope == 0 ? Elementwise::kRelu : Elementwise::kLeakyRelu, {biased, 2}});
    loop.results = {{biased + (slope ? 1 : 0)}};
    AddLoop(loop, std::move(inputs), {output_}, sequence_);
  }

  absl::Status AddMatMul() {
    Product product = {Exchanged(std::get<device::MatMulTerms>(terms_).p), storage_,
                       spec_.storages.output(0), AllowsTf32(), spec_.epilogue};
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Program> program, Choose(product));
    const bool lacks_epilogue = spec_.epilogue && !product.epilogue;
    const Slot sums = SumsFor(lacks_epilogue, output_.element);
    AddCall(std::move(program), product,
            {Packed(1, spec_.inputs[1], storage_), Packed(0, spec_.inputs[0], storage_), sums});
    Finish(sums, lacks_epilogue);
    return absl::OkStatus();
  }

  absl::Status AddConvolution(const device::ConvTerms& terms) {
    const auto& [conv, pass, outputs_first] = terms;
    Product product = {Convolution{pass, conv}, storage_, storage_, AllowsTf32(), spec_.epilogue};
    ProgramOr program = Choose(product);
    // Few engines take uneven padding, so it is written out.
    const bool is_framed = absl::IsUnimplemented(program.status());
    ConvGeometry framed = conv;
    if (is_framed) {
      for (ConvAxis* axis : {&framed.h, &framed.w}) {
        axis->input = Span(*axis, axis->output);
        axis->pad = 0;
      }
      product.shape = Convolution{pass, framed};
      program = Choose(product);
    }
    BELFRY_RETURN_IF_ERROR(program.status());

    const Element element = ElementOf(kF32, storage_);
    const int64_t weights_per_output = terms.Taps() * terms.GroupIn();
    const bool gives_filter = pass == ConvPass::kFilterGrad;
    const bool lacks_epilogue = spec_.epilogue && !product.epilogue;
    const Slot sums = gives_filter ? sequence_.Scratch(element, output_.count())
                                   : SumsFor(lacks_epilogue, element);
    std::vector<Slot> slots = {
        Packed(0, spec_.inputs[0], storage_),
        Packed(1, spec_.inputs[1], storage_, gives_filter ? 0 : weights_per_output), sums};
    const Slot frame = sequence_.Scratch(
        element, is_framed ? conv.batch * framed.h.input * framed.w.input * conv.in_channels : 0);
    if (is_framed && pass == ConvPass::kInputGrad) slots[2] = frame;
    if (is_framed && pass != ConvPass::kInputGrad) {
      AddReframing(std::exchange(slots[0], frame), conv, frame, framed, sequence_);
    }
    AddCall(*std::move(program), product, std::move(slots));
    if (is_framed && pass == ConvPass::kInputGrad)
      AddReframing(frame, framed, sums, conv, sequence_);
    if (gives_filter) {
      AddTransposition(sums, output_, conv.out_channels, sequence_);
    } else {
      Finish(sums, lacks_epilogue);
    }
    return absl::OkStatus();
  }

  void AddPlainKernel() {
    const bool lacks_epilogue = spec_.epilogue.has_value();
    std::vector<Slot> slots = InputsAndOutput(spec_, 2, sequence_);
    slots[2] = SumsFor(lacks_epilogue, output_.element).Written();
    const auto add = [&]<typename Each>(const Each& terms) {
      const device::PlainProduct<Each> body = {slots[0].At(0), slots[1].At(1), slots[2].At(2),
                                               terms};
      sequence_.Add(CodeOfThreads(body, output_.count(), CountTerms(terms_) + 1), slots);
    };
    std::visit(add, terms_);
    sequence_.Expect(ExpectationOf(terms_, slots, /*tf32=*/false, std::nullopt));
    Finish(slots[2], lacks_epilogue);
  }

  bool AllowsTf32() const { return spec_.allows_tf32 && storage_ == Storage::kF32; }

  const OpSpec& spec_;
  Terms terms_;
  Sequence& sequence_;
  Slot output_;
  Storage storage_;  // Of the library's operands.
};

absl::Status MatMul(const OpSpec& spec, Sequence& sequence) {
  const device::MatMulTerms terms = {MatMulGeometryOf({spec.inputs, spec.attrs})};
  return ProductBuilder(spec, terms, sequence).Build();
}

absl::Status Convolve(ConvPass pass, const OpSpec& spec, Sequence& sequence) {
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry conv, ConvGeometryOf(pass, {spec.inputs, spec.attrs}));
  return ProductBuilder(spec, device::ConvTerms{conv, pass, false}, sequence).Build();
}

}  // namespace

void AddProductKernels(KernelTable& table) {
  table["MatMul"] = MatMul;
  table["Conv2D"] = std::bind_front(Convolve, ConvPass::kForward);
  table["Conv2DInputGrad"] = std::bind_front(Convolve, ConvPass::kInputGrad);
  table["Conv2DFilterGrad"] = std::bind_front(Convolve, ConvPass::kFilterGrad);
}

}  // namespace belfry::internal::gpu
