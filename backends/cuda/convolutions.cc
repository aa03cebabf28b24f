#include "belfry/backends/cuda/convolutions.h"

#include <algorithm>
#include <array>
#include <vector>

#include "belfry/backends/cuda/compiler.h"
#include "belfry/backends/cuda/context.h"
#include "belfry/backends/cuda/descriptor.h"
#include "belfry/backends/cuda/products.h"
#include "belfry/base/status.h"

// The attributes for handles and NaN are deprecated, but the early releases of cuDNN 9 need them.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace belfry::internal::cuda {
namespace {

constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 30;
constexpr int64_t kAlignment = 16;

// Of tensors. An operand's is one more than its place.
constexpr int64_t kResultId = 3;
constexpr int64_t kBiasId = 4;
constexpr int64_t kSumsId = 5;  // From here on they never reach memory.
constexpr int64_t kBiasedId = 6;

using Sizes = std::array<int64_t, 4>;  // With the channels last.

Descriptor TensorOf(int64_t id, Storage storage, const Sizes& sizes) {
  const auto [count, height, width, channels] = sizes;
  const bool is_virtual = id >= kSumsId;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           {storage == Storage::kF32 || is_virtual ? CUDNN_DATA_FLOAT : CUDNN_DATA_BFLOAT16})
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, {count, channels, height, width})
      .Set(CUDNN_ATTR_TENSOR_STRIDES, {height * width * channels, 1, width * channels, channels})
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kAlignment})
      .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, {is_virtual})
      .Finalize();
}

// More engines take padding that is the same on both sides, so that is used where it fits.
int64_t PaddingAfter(const ConvAxis& axis) {
  const int64_t least = Span(axis, axis.output) - axis.pad - axis.input;
  return axis.pad >= least && axis.pad < least + axis.stride ? axis.pad
                                                             : std::max<int64_t>(least, 0);
}

struct PassNames {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t alpha, beta, convolution, x, filter, y;
  int64_t x_id, filter_id, y_id;
};

// In the order of ConvPass.
constexpr PassNames kPasses[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 1, 2,
     3},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, 3, 2, 1},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, 1, 3, 2}};

Descriptor Pointwise(cudnnPointwiseMode_t mode) {
  return Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, {mode})
      .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT});
}

void AddEpilogue(const Epilogue& epilogue, Storage storage, const Sizes& sizes,
                 std::vector<Descriptor>& operations) {
  const Descriptor biased = TensorOf(epilogue.slope ? kBiasedId : kResultId, storage, sizes);
  operations.push_back(
      Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
               Pointwise(CUDNN_POINTWISE_ADD).Finalize())
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, TensorOf(kSumsId, storage, sizes))
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
               TensorOf(kBiasId, storage, {1, 1, 1, sizes[3]}))
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, biased)
          .Finalize());
  if (!epilogue.slope) return;
  const Descriptor relu = Pointwise(CUDNN_POINTWISE_RELU_FWD)
                              .Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
                                   {CUDNN_PROPAGATE_NAN})
                              .Set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, CUDNN_TYPE_DOUBLE,
                                   {double{*epilogue.slope}})
                              .Finalize();
  operations.push_back(
      Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, relu)
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, biased)
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, TensorOf(kResultId, storage, sizes))
          .Finalize());
}

std::vector<Descriptor> OperationsOf(const gpu::Product& product) {
  const auto& [pass, conv] = std::get<gpu::Convolution>(product.shape);
  const auto& [batch, in, out, groups, h, w] = conv;
  const PassNames& names = kPasses[static_cast<int>(pass)];
  const Sizes x = {batch, h.input, w.input, in};
  const Sizes y = {batch, h.output, w.output, out};
  const auto tensor = [&](int64_t id, const Sizes& sizes) {
    return TensorOf(id == kResultId && product.epilogue ? kSumsId : id, product.operands, sizes);
  };
  const Descriptor window =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
          .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               {CUDNN_CROSS_CORRELATION})
          .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {h.pad, w.pad})
          .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {PaddingAfter(h), PaddingAfter(w)})
          .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {h.dilation, w.dilation})
          .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {h.stride, w.stride})
          .Finalize();
  std::vector<Descriptor> operations = {
      Descriptor(names.type)
          .Set(names.x, tensor(names.x_id, x))
          .Set(names.filter, tensor(names.filter_id, {out, h.kernel, w.kernel, in / groups}))
          .Set(names.y, tensor(names.y_id, y))
          .Set(names.convolution, window)
          .Set(names.alpha, CUDNN_TYPE_FLOAT, {1.0F})
          .Set(names.beta, CUDNN_TYPE_FLOAT, {0.0F})
          .Finalize()};
  if (product.epilogue) {
    AddEpilogue(*product.epilogue, product.operands, pass == ConvPass::kForward ? y : x,
                operations);
  }
  return operations;
}

// The engine's number, or nothing if its notes rule it out. Winograd's and Fourier's transforms mix
// the pixels of a tile, so later ones would leak through a filter's causal mask, which no plan can
// see.
absl::StatusOr<std::optional<int64_t>> AllowedEngineOf(const Descriptor& choice,
                                                       const gpu::Product& product,
                                                       bool deterministic) {
  const bool may_round = product.tf32 || product.operands != Storage::kF32;
  BELFRY_ASSIGN_OR_RETURN(
      const std::vector<Descriptor> engines,
      choice.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
  if (engines.empty()) return std::nullopt;
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  BELFRY_ASSIGN_OR_RETURN(const int64_t count,
                          engines[0].Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                         CUDNN_TYPE_NUMERICAL_NOTE, std::span(notes)));
  notes.resize(std::min(count, std::ssize(notes)));
  const auto rules_out = [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           note == CUDNN_NUMERICAL_NOTE_WINOGRAD || note == CUDNN_NUMERICAL_NOTE_FFT ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !may_round) ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && deterministic);
  };
  if (std::ranges::any_of(notes, rules_out)) return std::nullopt;
  int64_t number = 0;
  BELFRY_RETURN_IF_ERROR(
      engines[0]
          .Get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, std::span(&number, 1))
          .status());
  return number;
}

class ConvolutionProgram final : public gpu::Program {
 public:
  ConvolutionProgram(cudnnHandle_t handle, Descriptor plan, int64_t workspace_bytes)
      : handle_(handle), plan_(std::move(plan)), workspace_bytes_(workspace_bytes) {}

  std::optional<int64_t> workspace_bytes() const override { return workspace_bytes_; }

  absl::Status Launch(gpu::DriverStream& stream, std::span<const gpu::Operand> operands) override {
    BELFRY_ASSIGN_OR_RETURN(CUstream handle, EnterStream(stream));
    BELFRY_RETURN_IF_ERROR(Check(Cudnn().cudnnSetStream(handle_, handle)));
    std::vector<void*> pointers;
    std::vector<int64_t> ids;
    for (const gpu::Operand& operand : operands.first(operands.size() - 1)) {
      pointers.push_back(operand.address);
      ids.push_back(std::ssize(pointers));
    }
    const Descriptor addresses =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .SetAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::span(pointers))
            .SetAll(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, std::span(ids))
            .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                 {workspace_bytes_ > 0 ? operands.back().address : nullptr})
            .Finalize();
    BELFRY_RETURN_IF_ERROR(addresses.status());
    return Check(Cudnn().cudnnBackendExecute(handle_, plan_.get(), addresses.get()));
  }

 private:
  cudnnHandle_t handle_;
  Descriptor plan_;
  int64_t workspace_bytes_;
};

// What cuDNN plans for: a handle on a card, or a description of one.
class Target {
 public:
  Target(cudnnHandle_t handle, [[maybe_unused]] const std::string& description) : handle_(handle) {
#if CUDNN_VERSION >= 90800
    if (handle != nullptr) return;
    described_ = Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                     .SetAll(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                             std::span(description.c_str(), description.size() + 1))
                     .Finalize();
#endif
  }

  Descriptor GraphOf(const gpu::Product& product) const {
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.SetAll(CUDNN_ATTR_OPERATIONGRAPH_OPS, OperationsOf(product));
    if (handle_ != nullptr)
      graph.Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {handle_});
    return graph.Finalize();
  }

  // Best first.
  absl::StatusOr<std::vector<Descriptor>> Choices(const Descriptor& graph,
                                                  cudnnBackendHeurMode_t mode) const {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {mode});
#if CUDNN_VERSION >= 90800
    if (described_) heuristics.Set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *described_);
#endif
    BELFRY_ASSIGN_OR_RETURN(
        const int64_t count,
        heuristics.Finalize().Get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                  std::span<void*>()));
    return heuristics.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                               count);
  }

  // Any refusal counts as not suiting, as cuDNN's own front end takes it.
  gpu::ProgramOr Build(const Descriptor& choice) const {
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, choice);
    if (handle_ != nullptr)
      plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {handle_});
#if CUDNN_VERSION >= 90800
    if (described_) plan.Set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *described_);
#endif
    int64_t bytes = 0;
    const absl::Status status =
        plan.Finalize()
            .Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&bytes, 1))
            .status();
    if (!status.ok()) return absl::UnimplementedError(status.message());
    if (bytes > kMaxWorkspaceBytes)
      return absl::UnimplementedError("it needs over 1 GiB of workspace");
    return std::make_unique<ConvolutionProgram>(handle_, std::move(plan), bytes);
  }

 private:
  cudnnHandle_t handle_;
  std::optional<Descriptor> described_;
};

// cuDNN opens NVRTC and cuBLASLt by name, which finds them only if they are open already.
absl::Status LoadCudnn() {
  BELFRY_RETURN_IF_ERROR(LoadNvrtc());
  BELFRY_RETURN_IF_ERROR(LoadCublas());
  BELFRY_RETURN_IF_ERROR(Load<CudnnApi>().status());
  const auto release = static_cast<int>(Cudnn().cudnnGetCudartVersion() / 1000);
  if (release <= NewestUsableRelease()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the cuDNN that was found is for CUDA ", release, ", and the driver for ",
      NewestUsableRelease(), "; put the folder of one that suits into LD_LIBRARY_PATH"));
}

}  // namespace

absl::StatusOr<std::vector<gpu::Engine>> Convolutions::ListEngines(const gpu::Product& product) {
  BELFRY_RETURN_IF_ERROR(LoadCudnn());
  if (!handle_ && described_card_.empty()) {
    cudnnHandle_t made = nullptr;
    if (const absl::Status status = Check(Cudnn().cudnnCreate(&made)); !status.ok()) {
      return absl::FailedPreconditionError(
          absl::StrCat("cuDNN does not start: ", status.message()));
    }
    handle_.reset(made, Cudnn().cudnnDestroy);
  }
  const Target target(handle_.get(), described_card_);
  const Descriptor graph = target.GraphOf(product);
  BELFRY_RETURN_IF_ERROR(graph.status());

  std::vector<gpu::Engine> engines;
  absl::Status refusal;
  int rank = 0;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    // A fallback engine would cost more than the epilogue saves.
    if (mode == CUDNN_HEUR_MODE_FALLBACK && product.epilogue) break;
    const absl::StatusOr<std::vector<Descriptor>> choices = target.Choices(graph, mode);
    refusal.Update(choices.status());
    for (const Descriptor& choice : choices.value_or(std::vector<Descriptor>())) {
      ++rank;
      const absl::StatusOr<std::optional<int64_t>> number =
          AllowedEngineOf(choice, product, deterministic_);
      refusal.Update(number.status());
      if (!number.value_or(std::nullopt)) continue;
      engines.push_back({absl::StrCat("engine ", **number, " (choice ", rank, ") of cuDNN ",
                                      Cudnn().cudnnGetVersion()),
                         [target, choice] { return target.Build(choice); }});
    }
  }
  if (!engines.empty()) return engines;
  return absl::UnimplementedError(absl::StrCat("cuDNN has no engine for it. ", refusal.message()));
}

}  // namespace belfry::internal::cuda
