// Matrix products and convolutions.
#include "belfry/backends/gpu/device/layouts.h"
#include "belfry/backends/gpu/device/products.h"
#include "belfry/backends/gpu/kernels.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/matmul_ops.h"

namespace belfry::internal::gpu {
namespace {

using Slot = Sequence::Slot;

bool SuitsALibrary(const OpSpec& spec) {
  return spec.output.dtype == kF32 && spec.output.bytes() > 0 && spec.inputs[0].bytes() > 0 &&
         spec.inputs[1].bytes() > 0;
}

template <template <typename> typename Body, typename... Fields>
absl::Status AddPlainProduct(const OpSpec& spec, Sequence& sequence, const Fields&... fields) {
  const int64_t threads = spec.output.shape.num_elements();
  sequence.Add(spec.output.dtype == kF32 ? CodeOf(Body<float>{fields...}, threads)
                                         : CodeOf(Body<double>{fields...}, threads),
               InputsAndOutput(spec, 2, sequence));
  return absl::OkStatus();
}

bool IsRefused(const ProgramOr& program) { return absl::IsUnimplemented(program.status()); }

void WarnOfSlowKernel(const OpSpec& spec, const ProgramOr& refusal) {
  Log(absl::StrCat("Warning: ", spec.op, " of ", spec.inputs[0].shape, " and ",
                   spec.inputs[1].shape, " gets a slow GPU kernel: ", refusal.status().message()));
}

// Has an input packed as bfloat16, transposed if it is seen with more than one column.
Slot NarrowInput(const OpSpec& spec, int input, int64_t columns, Sequence& sequence) {
  const TensorType& type = spec.inputs[input];
  const int64_t count = type.shape.num_elements();
  Sequence packer(sequence.card());
  packer.Add(CodeOf(device::Narrow{Transposed(count / columns, columns)}, count),
             {packer.Input(0, type), packer.Output(0, Narrowed(type))});
  absl::StatusOr<std::unique_ptr<Kernel>> kernel = std::move(packer).Finish();
  sequence.Fail(kernel.status());
  sequence.AddPacking({input, columns > 1 ? "bfloat16, outputs first" : "bfloat16",
                       Narrowed(type).bytes(), std::move(kernel).value_or(nullptr)});
  return sequence.Input(input, Narrowed(type));
}

absl::Status MatMul(const OpSpec& spec, Sequence& sequence) {
  const MatMulGeometry p = MatMulGeometryOf({spec.inputs, spec.attrs});
  if (!SuitsALibrary(spec)) return AddPlainProduct<device::MatMul>(spec, sequence, p);
  // A row-major matrix is its transpose in column-major order, and (a b)' is b' a'.
  const MatMulGeometry exchanged = {p.batch, p.n, p.m, p.k, p.transpose_b, p.transpose_a};
  if (spec.allows_bfloat16) {
    ProgramOr narrow = sequence.card().PlanProduct(exchanged, Storage::kBFloat16);
    if (!IsRefused(narrow)) {
      sequence.AddLibraryCall(std::move(narrow),
                              {NarrowInput(spec, 1, 1, sequence), NarrowInput(spec, 0, 1, sequence),
                               sequence.Output(0, spec.output)});
      return absl::OkStatus();
    }
  }
  ProgramOr program = sequence.card().PlanProduct(exchanged, Storage::kF32);
  if (IsRefused(program)) {
    WarnOfSlowKernel(spec, program);
    return AddPlainProduct<device::MatMul>(spec, sequence, p);
  }
  std::vector<Slot> slots = InputsAndOutput(spec, 2, sequence);
  std::swap(slots[0], slots[1]);
  sequence.AddLibraryCall(std::move(program), slots);
  return absl::OkStatus();
}

// Of a [rows, columns] matrix.
KernelCode Transposition(int64_t rows, int64_t columns) {
  return CodeOf(device::Permute<float>{Transposed(rows, columns)}, rows * columns);
}

// The library's filters have their output channels first.
absl::Status AddLibraryConvolution(ConvPass pass, ProgramOr program, const TensorType& filter,
                                   std::vector<Slot> slots, Sequence& sequence) {
  const int64_t outputs = filter.shape[-1];
  const int64_t weights_per_output = filter.shape.num_elements() / outputs;
  if (pass == ConvPass::kFilterGrad) {
    const Slot transposed = sequence.Scratch(filter.bytes());
    const Slot result = std::exchange(slots[2], transposed.Written());
    sequence.AddLibraryCall(std::move(program), std::move(slots));
    sequence.Add(Transposition(outputs, weights_per_output), {transposed, result});
    return absl::OkStatus();
  }
  Sequence packer(sequence.card());
  packer.Add(Transposition(weights_per_output, outputs),
             {packer.Input(0, filter), packer.Output(0, filter)});
  BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, std::move(packer).Finish());
  sequence.AddPacking({1, "outputs first", filter.bytes(), std::move(kernel)});
  sequence.AddLibraryCall(std::move(program), std::move(slots));
  return absl::OkStatus();
}

void AddBFloat16Convolution(ConvPass pass, ProgramOr program, const OpSpec& spec,
                            Sequence& sequence) {
  const bool gives_filter = pass == ConvPass::kFilterGrad;
  const Slot result = sequence.Scratch(Narrowed(spec.output).bytes());
  sequence.AddLibraryCall(
      std::move(program),
      {NarrowInput(spec, 0, 1, sequence),
       NarrowInput(spec, 1, gives_filter ? 1 : spec.inputs[1].shape[-1], sequence),
       result.Written()});
  const int64_t count = spec.output.shape.num_elements();
  const int64_t rows = gives_filter ? spec.output.shape[-1] : count;
  sequence.Add(CodeOf(device::Widen{Transposed(rows, count / rows)}, count),
               {result, sequence.Output(0, spec.output)});
}

absl::Status Convolve(ConvPass pass, const OpSpec& spec, Sequence& sequence) {
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry conv, ConvGeometryOf(pass, {spec.inputs, spec.attrs}));
  if (!SuitsALibrary(spec)) {
    return AddPlainProduct<device::Convolve>(spec, sequence, conv, pass, false);
  }
  // Tensor cores take channels in eights.
  if (spec.allows_bfloat16 && conv.in_channels % 8 == 0 && conv.out_channels % 8 == 0) {
    ProgramOr narrow = sequence.card().PlanConvolution(pass, conv, Storage::kBFloat16);
    if (!IsRefused(narrow)) {
      AddBFloat16Convolution(pass, std::move(narrow), spec, sequence);
      return absl::OkStatus();
    }
  }
  const TensorType& filter = pass == ConvPass::kFilterGrad ? spec.output : spec.inputs[1];
  std::vector<Slot> slots = InputsAndOutput(spec, 2, sequence);
  if (ProgramOr program = sequence.card().PlanConvolution(pass, conv, Storage::kF32);
      !IsRefused(program)) {
    return AddLibraryConvolution(pass, std::move(program), filter, slots, sequence);
  }

  // Few engines take uneven padding, so it is written out.
  ConvGeometry framed = conv;
  for (ConvAxis* axis : {&framed.h, &framed.w}) {
    axis->input = Span(*axis, axis->output);
    axis->pad = 0;
  }
  ProgramOr program = sequence.card().PlanConvolution(pass, framed, Storage::kF32);
  if (IsRefused(program)) {
    WarnOfSlowKernel(spec, program);
    return AddPlainProduct<device::Convolve>(spec, sequence, conv, pass, false);
  }
  const auto reframe = [&](const ConvGeometry& from, const ConvGeometry& to) {
    return CodeOf(device::Reframe{from.h.input, from.w.input, conv.in_channels, to.h.input,
                                  to.w.input, from.h.pad - to.h.pad, from.w.pad - to.w.pad},
                  conv.batch * to.h.input * to.w.input * conv.in_channels);
  };
  const Slot frame = sequence.Scratch(
      TensorType{kF32, {conv.batch, framed.h.input, framed.w.input, conv.in_channels}}.bytes());
  if (pass != ConvPass::kInputGrad) {
    sequence.Add(reframe(conv, framed), {std::exchange(slots[0], frame), frame.Written()});
    return AddLibraryConvolution(pass, std::move(program), filter, slots, sequence);
  }
  const Slot result = std::exchange(slots[2], frame.Written());
  BELFRY_RETURN_IF_ERROR(AddLibraryConvolution(pass, std::move(program), filter, slots, sequence));
  sequence.Add(reframe(framed, conv), {frame, result});
  return absl::OkStatus();
}

}  // namespace

void AddProductKernels(KernelTable& table) {
  table["MatMul"] = MatMul;
  table["Conv2D"] = std::bind_front(Convolve, ConvPass::kForward);
  table["Conv2DInputGrad"] = std::bind_front(Convolve, ConvPass::kInputGrad);
  table["Conv2DFilterGrad"] = std::bind_front(Convolve, ConvPass::kFilterGrad);
}

}  // namespace belfry::internal::gpu
