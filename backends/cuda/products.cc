#include "belfry/backends/cuda/products.h"

#include <cublasLt.h>

#include <array>

#include "belfry/backends/cuda/context.h"
#include "belfry/base/status.h"

namespace belfry::internal::cuda {
namespace {

constexpr uint64_t kMaxWorkspaceBytes = 32 << 20;
constexpr uint32_t kAlignment = 64;
constexpr int kMaxAlgorithms = 8;

// Its descriptors are made by the library, as their sizes differ between releases.
struct CublasApi : ToolkitLibrary {
  CublasApi() : ToolkitLibrary(absl::StrCat("libcublasLt.so.", CudaRelease())) {}

  BELFRY_IMPORT(cublasLtCreate);
  BELFRY_IMPORT(cublasLtDestroy);
  BELFRY_IMPORT(cublasLtGetStatusString);
  BELFRY_IMPORT(cublasLtGetVersion);
  BELFRY_IMPORT(cublasLtMatmul);
  BELFRY_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  BELFRY_IMPORT(cublasLtMatmulDescCreate);
  BELFRY_IMPORT(cublasLtMatmulDescDestroy);
  BELFRY_IMPORT(cublasLtMatmulDescSetAttribute);
  BELFRY_IMPORT(cublasLtMatmulPreferenceCreate);
  BELFRY_IMPORT(cublasLtMatmulPreferenceDestroy);
  BELFRY_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  BELFRY_IMPORT(cublasLtMatrixLayoutCreate);
  BELFRY_IMPORT(cublasLtMatrixLayoutDestroy);
  BELFRY_IMPORT(cublasLtMatrixLayoutSetAttribute);
};

const CublasApi& Api() { return Loaded<CublasApi>(); }

absl::Status Check(cublasStatus_t result) {
  if (result == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return {result == CUBLAS_STATUS_NOT_SUPPORTED ? absl::StatusCode::kUnimplemented
                                                : absl::StatusCode::kInternal,
          absl::StrCat("cuBLASLt: ", Api().cublasLtGetStatusString(result))};
}

template <typename Object, typename Create, typename... Arguments>
absl::Status Make(std::shared_ptr<Object>& object, Create create,
                  cublasStatus_t (*destroy)(Object*), Arguments... arguments) {
  Object* made = nullptr;
  BELFRY_RETURN_IF_ERROR(Check(create(&made, arguments...)));
  object.reset(made, destroy);
  return absl::OkStatus();
}

template <typename Setter, typename Object, typename Name, typename Value>
absl::Status Set(Setter set, const Object& object, Name name, const Value& value) {
  return Check(set(object.get(), name, static_cast<const void*>(&value), sizeof(value)));
}

struct Problem {
  using Matrix = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;

  absl::Status Describe(const gpu::Product& given) {
    const auto& p = std::get<MatMulGeometry>(given.shape);
    BELFRY_RETURN_IF_ERROR(
        Make(product, Api().cublasLtMatmulDescCreate, Api().cublasLtMatmulDescDestroy,
             given.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    const auto set = Api().cublasLtMatmulDescSetAttribute;
    for (const auto& [name, transposed] : {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, p.transpose_a),
                                           std::pair(CUBLASLT_MATMUL_DESC_TRANSB, p.transpose_b)}) {
      BELFRY_RETURN_IF_ERROR(
          Set(set, product, name, int32_t{transposed ? CUBLAS_OP_T : CUBLAS_OP_N}));
    }
    if (given.epilogue) {
      if (given.epilogue->slope.value_or(0) != 0) return Check(CUBLAS_STATUS_NOT_SUPPORTED);
      const uint32_t kind =
          given.epilogue->slope ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
      BELFRY_RETURN_IF_ERROR(Set(set, product, CUBLASLT_MATMUL_DESC_EPILOGUE, kind));
      // The heuristic reads only its alignment.
      BELFRY_RETURN_IF_ERROR(
          Set(set, product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t{kAlignment}));
    }
    BELFRY_RETURN_IF_ERROR(DescribeMatrix(a, given.operands, p.batch, p.m, p.k, p.transpose_a));
    BELFRY_RETURN_IF_ERROR(DescribeMatrix(b, given.operands, p.batch, p.k, p.n, p.transpose_b));
    BELFRY_RETURN_IF_ERROR(DescribeMatrix(c, given.result, p.batch, p.m, p.n, false));
    return DescribeLimits(given.result);
  }

  static absl::Status DescribeMatrix(Matrix& matrix, Storage storage, int64_t batch, int64_t rows,
                                     int64_t columns, bool transposed) {
    if (transposed) std::swap(rows, columns);
    BELFRY_RETURN_IF_ERROR(
        Make(matrix, Api().cublasLtMatrixLayoutCreate, Api().cublasLtMatrixLayoutDestroy,
             storage == Storage::kF32 ? CUDA_R_32F : CUDA_R_16BF, rows, columns, rows));
    if (batch == 1) return absl::OkStatus();
    const auto set = Api().cublasLtMatrixLayoutSetAttribute;
    BELFRY_RETURN_IF_ERROR(
        Set(set, matrix, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch)));
    return Set(set, matrix, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
  }

  absl::Status DescribeLimits(Storage result) {
    BELFRY_RETURN_IF_ERROR(
        Make(limits, Api().cublasLtMatmulPreferenceCreate, Api().cublasLtMatmulPreferenceDestroy));
    const auto set = Api().cublasLtMatmulPreferenceSetAttribute;
    for (const auto name :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      BELFRY_RETURN_IF_ERROR(Set(set, limits, name, kAlignment));
    }
    if (result != Storage::kF32) {  // The other schemes would round partial sums.
      BELFRY_RETURN_IF_ERROR(Set(set, limits, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                 uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
    }
    return Set(set, limits, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes);
  }

  std::shared_ptr<cublasLtMatmulDescOpaque_t> product;
  Matrix a;
  Matrix b;
  Matrix c;
  std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> limits;
};

class ProductProgram final : public gpu::Program {
 public:
  ProductProgram(cublasLtHandle_t handle, Problem problem,
                 const cublasLtMatmulHeuristicResult_t& choice)
      : handle_(handle), problem_(std::move(problem)), choice_(choice) {}

  std::optional<int64_t> workspace_bytes() const override { return choice_.workspaceSize; }

  absl::Status Launch(gpu::DriverStream& stream, std::span<const gpu::Operand> operands) override {
    static constexpr float kOne = 1;
    static constexpr float kZero = 0;
    BELFRY_ASSIGN_OR_RETURN(CUstream handle, EnterStream(stream));
    if (operands.size() > 4) {
      BELFRY_RETURN_IF_ERROR(Set(Api().cublasLtMatmulDescSetAttribute, problem_.product,
                                 CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands[3].address));
    }
    void* const c = operands[2].address;
    void* const workspace = choice_.workspaceSize > 0 ? operands.back().address : nullptr;
    return Check(Api().cublasLtMatmul(handle_, problem_.product.get(), &kOne, operands[0].address,
                                      problem_.a.get(), operands[1].address, problem_.b.get(),
                                      &kZero, c, problem_.c.get(), c, problem_.c.get(),
                                      &choice_.algo, workspace, choice_.workspaceSize, handle));
  }

 private:
  cublasLtHandle_t handle_;
  Problem problem_;
  cublasLtMatmulHeuristicResult_t choice_;
};

}  // namespace

absl::Status LoadCublas() { return Load<CublasApi>().status(); }

absl::Status DescribeProduct(const gpu::Product& product) {
  BELFRY_RETURN_IF_ERROR(LoadCublas());
  return Problem().Describe(product);
}

absl::StatusOr<std::vector<gpu::Engine>> Products::ListEngines(const gpu::Product& product) {
  BELFRY_RETURN_IF_ERROR(LoadCublas());
  if (!handle_) BELFRY_RETURN_IF_ERROR(Make(handle_, Api().cublasLtCreate, Api().cublasLtDestroy));
  Problem problem;
  BELFRY_RETURN_IF_ERROR(problem.Describe(product));
  std::array<cublasLtMatmulHeuristicResult_t, kMaxAlgorithms> choices{};
  int found = 0;
  const absl::Status asked = Check(Api().cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), problem.product.get(), problem.a.get(), problem.b.get(), problem.c.get(),
      problem.c.get(), problem.limits.get(), kMaxAlgorithms, choices.data(), &found));
  if (!asked.ok()) return product.epilogue ? absl::UnimplementedError(asked.message()) : asked;
  std::vector<gpu::Engine> engines;
  for (int rank = 0; rank < found; ++rank) {
    if (choices[rank].state != CUBLAS_STATUS_SUCCESS) continue;
    const auto build = [handle = handle_.get(), problem,
                        choice = choices[rank]]() -> gpu::ProgramOr {
      return std::make_unique<ProductProgram>(handle, problem, choice);
    };
    engines.push_back(
        {absl::StrCat("choice ", rank + 1, " of cuBLASLt ", Api().cublasLtGetVersion()), build});
  }
  return engines;
}

}  // namespace belfry::internal::cuda
