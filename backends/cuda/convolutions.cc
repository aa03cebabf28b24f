#include "belfry/backends/cuda/convolutions.h"

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <vector>

#include "belfry/backends/cuda/context.h"
#include "belfry/base/status.h"

// The attributes for handles are deprecated, but the early releases of cuDNN 9 need them.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace belfry::internal::cuda {
namespace {

constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 30;
constexpr int64_t kAlignment = 16;

struct CudnnApi : Library {
  CudnnApi() : Library("libcudnn.so.9", BELFRY_CUDA_LIBRARIES) {}

  BELFRY_IMPORT(cudnnBackendCreateDescriptor);
  BELFRY_IMPORT(cudnnBackendDestroyDescriptor);
  BELFRY_IMPORT(cudnnBackendExecute);
  BELFRY_IMPORT(cudnnBackendFinalize);
  BELFRY_IMPORT(cudnnBackendGetAttribute);
  BELFRY_IMPORT(cudnnBackendSetAttribute);
  BELFRY_IMPORT(cudnnCreate);
  BELFRY_IMPORT(cudnnDestroy);
  BELFRY_IMPORT(cudnnGetErrorString);
  BELFRY_IMPORT(cudnnGetLastErrorString);
  BELFRY_IMPORT(cudnnSetStream);
};

const CudnnApi& Api() { return Loaded<CudnnApi>(); }

absl::Status Check(cudnnStatus_t result) {
  if (result == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  std::array<char, 512> detail{};
  Api().cudnnGetLastErrorString(detail.data(), detail.size());
  const int category = CUDNN_STATUS_CATEGORY(result);
  const bool is_unsupported =
      category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
  return {is_unsupported ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInternal,
          absl::StrCat(Api().cudnnGetErrorString(result), " ", detail.data())};
}

// Keeps its first error, and the descriptors that it was given.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    status_ = Check(Api().cudnnBackendCreateDescriptor(type, &made));
    if (status_.ok()) descriptor_.reset(made, Api().cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const { return descriptor_.get(); }
  const absl::Status& status() const { return status_; }

  template <typename T>
  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  std::initializer_list<T> values) {
    if (status_.ok()) {
      status_ = Check(Api().cudnnBackendSetAttribute(get(), name, type, std::ssize(values),
                                                     static_cast<const void*>(values.begin())));
    }
    return *this;
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, std::initializer_list<int64_t> values) {
    return Set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    status_.Update(part.status_);
    parts_.push_back(part);
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {part.get()});
  }
  Descriptor& Finalize() {
    if (status_.ok()) status_ = Check(Api().cudnnBackendFinalize(get()));
    return *this;
  }

  // Gives how many values there are. Without room for any, it only counts.
  template <typename T>
  absl::StatusOr<int64_t> Get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                              std::span<T> values) const {
    BELFRY_RETURN_IF_ERROR(status_);
    int64_t count = 0;
    BELFRY_RETURN_IF_ERROR(Check(Api().cudnnBackendGetAttribute(
        get(), name, type, std::ssize(values), &count, static_cast<void*>(values.data()))));
    return count;
  }

  // Up to `most` of the descriptors that an attribute holds.
  absl::StatusOr<std::vector<Descriptor>> GetParts(cudnnBackendAttributeName_t name,
                                                   cudnnBackendDescriptorType_t type,
                                                   int64_t most) const {
    std::vector<Descriptor> parts;
    std::vector<cudnnBackendDescriptor_t> raw;
    while (std::ssize(parts) < most) {
      BELFRY_RETURN_IF_ERROR(parts.emplace_back(type).status());
      parts.back().parts_.push_back(*this);
      raw.push_back(parts.back().get());
    }
    BELFRY_ASSIGN_OR_RETURN(const int64_t count,
                            Get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(raw)));
    parts.erase(parts.begin() + std::min(count, most), parts.end());
    return parts;
  }

 private:
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> descriptor_;
  absl::Status status_;
};

// With the channels last. Its id is one more than its place among the operands.
Descriptor TensorOf(int64_t id, Storage storage, int64_t count, int64_t height, int64_t width,
                    int64_t channels) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           {storage == Storage::kF32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_BFLOAT16})
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, {count, channels, height, width})
      .Set(CUDNN_ATTR_TENSOR_STRIDES, {height * width * channels, 1, width * channels, channels})
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kAlignment})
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

Descriptor OperationOf(ConvPass pass, const ConvGeometry& conv, Storage storage) {
  const auto& [batch, in, out, groups, h, w] = conv;
  const PassNames& names = kPasses[static_cast<int>(pass)];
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
  return Descriptor(names.type)
      .Set(names.x, TensorOf(names.x_id, storage, batch, h.input, w.input, in))
      .Set(names.filter, TensorOf(names.filter_id, storage, out, h.kernel, w.kernel, in / groups))
      .Set(names.y, TensorOf(names.y_id, storage, batch, h.output, w.output, out))
      .Set(names.convolution, window)
      .Set(names.alpha, CUDNN_TYPE_FLOAT, {1.0F})
      .Set(names.beta, CUDNN_TYPE_FLOAT, {0.0F})
      .Finalize();
}

// Best first.
absl::StatusOr<std::vector<Descriptor>> EngineChoices(const Descriptor& graph,
                                                      cudnnBackendHeurMode_t mode) {
  const Descriptor heuristics = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                    .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {mode})
                                    .Finalize();
  BELFRY_ASSIGN_OR_RETURN(const int64_t count,
                          heuristics.Get(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                         CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span<void*>()));
  return heuristics.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                             count);
}

absl::StatusOr<bool> IsAllowed(const Descriptor& choice, const GpuOptions& options,
                               Storage storage) {
  const bool may_round = options.tf32 || storage != Storage::kF32;
  BELFRY_ASSIGN_OR_RETURN(
      const std::vector<Descriptor> engines,
      choice.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
  if (engines.empty()) return false;
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  BELFRY_ASSIGN_OR_RETURN(const int64_t count,
                          engines[0].Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                         CUDNN_TYPE_NUMERICAL_NOTE, std::span(notes)));
  notes.resize(std::min(count, std::ssize(notes)));
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13 && !may_round) ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !may_round) ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && options.deterministic);
  });
}

class ConvolutionProgram final : public gpu::Program {
 public:
  ConvolutionProgram(cudnnHandle_t handle, Descriptor plan, int64_t workspace_bytes)
      : handle_(handle), plan_(std::move(plan)), workspace_bytes_(workspace_bytes) {}

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  absl::Status Launch(gpu::Queue& queue, std::span<const gpu::Operand> operands) override {
    BELFRY_ASSIGN_OR_RETURN(CUstream stream, EnterStream(queue));
    BELFRY_RETURN_IF_ERROR(Check(Api().cudnnSetStream(handle_, stream)));
    const Descriptor addresses =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                 {operands[0].address, operands[1].address, operands[2].address})
            .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {1, 2, 3})
            .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                 {workspace_bytes_ > 0 ? operands[3].address : nullptr})
            .Finalize();
    BELFRY_RETURN_IF_ERROR(addresses.status());
    return Check(Api().cudnnBackendExecute(handle_, plan_.get(), addresses.get()));
  }

 private:
  cudnnHandle_t handle_;
  Descriptor plan_;
  int64_t workspace_bytes_;
};

}  // namespace

absl::Status DescribeConvolution(ConvPass pass, const ConvGeometry& conv) {
  BELFRY_RETURN_IF_ERROR(Load<CudnnApi>().status());
  BELFRY_RETURN_IF_ERROR(OperationOf(pass, conv, Storage::kF32).status());
  return OperationOf(pass, conv, Storage::kBFloat16).status();
}

gpu::ProgramOr Convolutions::Plan(ConvPass pass, const ConvGeometry& conv, Storage storage) {
  BELFRY_RETURN_IF_ERROR(Load<CudnnApi>().status());
  if (!handle_) {
    cudnnHandle_t made = nullptr;
    if (const absl::Status status = Check(Api().cudnnCreate(&made)); !status.ok()) {
      return absl::FailedPreconditionError(
          absl::StrCat("cuDNN does not start: ", status.message()));
    }
    handle_.reset(made, Api().cudnnDestroy);
  }
  const Descriptor graph =
      Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
          .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, OperationOf(pass, conv, storage))
          .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {handle_.get()})
          .Finalize();
  BELFRY_RETURN_IF_ERROR(graph.status());

  absl::Status last_refusal;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    const absl::StatusOr<std::vector<Descriptor>> choices = EngineChoices(graph, mode);
    last_refusal.Update(choices.status());
    for (const Descriptor& choice : choices.value_or(std::vector<Descriptor>())) {
      const absl::StatusOr<bool> is_allowed = IsAllowed(choice, options_, storage);
      last_refusal.Update(is_allowed.status());
      if (!is_allowed.value_or(false)) continue;
      Descriptor plan =
          Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
              .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, choice)
              .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {handle_.get()})
              .Finalize();
      int64_t bytes = 0;
      last_refusal =
          plan.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&bytes, 1))
              .status();
      if (last_refusal.ok() && bytes <= kMaxWorkspaceBytes) {
        return std::make_unique<ConvolutionProgram>(handle_.get(), std::move(plan), bytes);
      }
    }
  }
  return absl::UnimplementedError(
      absl::StrCat("cuDNN has no engine for it. ", last_refusal.message()));
}

}  // namespace belfry::internal::cuda
