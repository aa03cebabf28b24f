#include "belfry/backends/cuda/api.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "belfry/backends/cuda/search.h"

namespace belfry::internal::cuda {

absl::Status Check(CUresult result, std::string_view call) {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  const char* text = nullptr;
  Loaded<CudaApi>().cuGetErrorString(result, &text);
  return {result == CUDA_ERROR_OUT_OF_MEMORY ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat("CUDA error ", result, " in ", call, ": ", text ? text : "unknown")};
}

int NewestUsableRelease() {
  int version = 0;
  if (!Load<CudaApi>().ok() || !BELFRY_CUDA(cuDriverGetVersion, &version).ok()) return kNewestCuda;
  return std::clamp(version / 1000, kOldestCuda, kNewestCuda);
}

int CudaRelease() {
  static const int release = ChooseCudaRelease(NewestUsableRelease());
  return release;
}

ToolkitLibrary::ToolkitLibrary(const std::string& file)
    : Library(Locate(file).value_or(file), "") {}

}  // namespace belfry::internal::cuda
