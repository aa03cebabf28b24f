#include "belfry/backends/cuda/products.h"

#include <cublasLt.h>

#include "belfry/backends/cuda/context.h"
#include "belfry/base/status.h"

namespace belfry::internal::cuda {
namespace {

constexpr uint64_t kMaxWorkspaceBytes = 32 << 20;
constexpr uint32_t kAlignment = 64;

struct CublasApi : Library {
  CublasApi() : Library("libcublasLt.so.13", BELFRY_CUDA_LIBRARIES) {}

  BELFRY_IMPORT(cublasLtCreate);
  BELFRY_IMPORT(cublasLtDestroy);
  BELFRY_IMPORT(cublasLtGetStatusString);
  BELFRY_IMPORT(cublasLtMatmul);
  BELFRY_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  BELFRY_IMPORT(cublasLtMatmulDescInit_internal);
  BELFRY_IMPORT(cublasLtMatmulDescSetAttribute);
  BELFRY_IMPORT(cublasLtMatmulPreferenceInit_internal);
  BELFRY_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  BELFRY_IMPORT(cublasLtMatrixLayoutInit_internal);
  BELFRY_IMPORT(cublasLtMatrixLayoutSetAttribute);
};

const CublasApi& Api() { return Loaded<CublasApi>(); }

absl::Status Check(cublasStatus_t result) {
  if (result == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return {result == CUBLAS_STATUS_NOT_SUPPORTED ? absl::StatusCode::kUnimplemented
                                                : absl::StatusCode::kInternal,
          absl::StrCat("cuBLASLt: ", Api().cublasLtGetStatusString(result))};
}

template <typename Setter, typename Object, typename Name, typename Value>
absl::Status Set(Setter set, Object& object, Name name, const Value& value) {
  return Check(set(&object, name, &value, sizeof(value)));
}

// The header's own inline Init functions call the same three, but would need linking.
class ProductProgram final : public gpu::Program {
 public:
  absl::Status Describe(const MatMulGeometry& p, Storage storage, bool tf32) {
    const cudaDataType type = storage == Storage::kF32 ? CUDA_R_32F : CUDA_R_16BF;
    BELFRY_RETURN_IF_ERROR(Check(Api().cublasLtMatmulDescInit_internal(
        &product_, sizeof(product_), tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
        CUDA_R_32F)));
    for (const auto& [name, transposed] : {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, p.transpose_a),
                                           std::pair(CUBLASLT_MATMUL_DESC_TRANSB, p.transpose_b)}) {
      BELFRY_RETURN_IF_ERROR(Set(Api().cublasLtMatmulDescSetAttribute, product_, name,
                                 int32_t{transposed ? CUBLAS_OP_T : CUBLAS_OP_N}));
    }
    BELFRY_RETURN_IF_ERROR(DescribeMatrix(a_, type, p.batch, p.m, p.k, p.transpose_a));
    BELFRY_RETURN_IF_ERROR(DescribeMatrix(b_, type, p.batch, p.k, p.n, p.transpose_b));
    BELFRY_RETURN_IF_ERROR(DescribeMatrix(c_, CUDA_R_32F, p.batch, p.m, p.n, false));

    BELFRY_RETURN_IF_ERROR(
        Check(Api().cublasLtMatmulPreferenceInit_internal(&limits_, sizeof(limits_))));
    const auto set = Api().cublasLtMatmulPreferenceSetAttribute;
    for (const auto name :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      BELFRY_RETURN_IF_ERROR(Set(set, limits_, name, kAlignment));
    }
    return Set(set, limits_, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes);
  }

  absl::Status ChooseAlgorithm(cublasLtHandle_t handle) {
    handle_ = handle;
    int found = 0;
    BELFRY_RETURN_IF_ERROR(Check(Api().cublasLtMatmulAlgoGetHeuristic(
        handle, &product_, &a_, &b_, &c_, &c_, &limits_, 1, &choice_, &found)));
    return Check(found > 0 ? choice_.state : CUBLAS_STATUS_NOT_SUPPORTED);
  }

  int64_t workspace_bytes() const override { return static_cast<int64_t>(choice_.workspaceSize); }

  absl::Status Launch(gpu::Queue& queue, std::span<const gpu::Operand> operands) override {
    static constexpr float kOne = 1;
    static constexpr float kZero = 0;
    BELFRY_ASSIGN_OR_RETURN(CUstream stream, EnterStream(queue));
    void* const c = operands[2].address;
    void* const workspace = choice_.workspaceSize > 0 ? operands[3].address : nullptr;
    return Check(Api().cublasLtMatmul(handle_, &product_, &kOne, operands[0].address, &a_,
                                      operands[1].address, &b_, &kZero, c, &c_, c, &c_,
                                      &choice_.algo, workspace, choice_.workspaceSize, stream));
  }

 private:
  static absl::Status DescribeMatrix(cublasLtMatrixLayoutOpaque_t& matrix, cudaDataType type,
                                     int64_t batch, int64_t rows, int64_t columns,
                                     bool transposed) {
    if (transposed) std::swap(rows, columns);
    BELFRY_RETURN_IF_ERROR(Check(Api().cublasLtMatrixLayoutInit_internal(
        &matrix, sizeof(matrix), type, rows, columns, rows)));
    if (batch == 1) return absl::OkStatus();
    const auto set = Api().cublasLtMatrixLayoutSetAttribute;
    BELFRY_RETURN_IF_ERROR(
        Set(set, matrix, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch)));
    return Set(set, matrix, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
  }

  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulDescOpaque_t product_{};
  cublasLtMatrixLayoutOpaque_t a_{};
  cublasLtMatrixLayoutOpaque_t b_{};
  cublasLtMatrixLayoutOpaque_t c_{};
  cublasLtMatmulPreferenceOpaque_t limits_{};
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace

absl::Status DescribeProduct(const MatMulGeometry& product) {
  BELFRY_RETURN_IF_ERROR(Load<CublasApi>().status());
  BELFRY_RETURN_IF_ERROR(ProductProgram().Describe(product, Storage::kF32, false));
  return ProductProgram().Describe(product, Storage::kBFloat16, false);
}

gpu::ProgramOr Products::Plan(const MatMulGeometry& product, Storage storage) {
  BELFRY_RETURN_IF_ERROR(Load<CublasApi>().status());
  if (!handle_) {
    cublasLtHandle_t made = nullptr;
    BELFRY_RETURN_IF_ERROR(Check(Api().cublasLtCreate(&made)));
    handle_.reset(made, Api().cublasLtDestroy);
  }
  auto program = std::make_unique<ProductProgram>();
  BELFRY_RETURN_IF_ERROR(program->Describe(product, storage, tf32_ && storage == Storage::kF32));
  BELFRY_RETURN_IF_ERROR(program->ChooseAlgorithm(handle_.get()));
  return program;
}

}  // namespace belfry::internal::cuda
