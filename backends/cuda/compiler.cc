#include "belfry/backends/cuda/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "belfry/backends/cuda/api.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"

namespace belfry::internal::cuda {
namespace {

constexpr int64_t kMaxCachedBytes = 64 << 20;
constexpr int kPtxCapability = 90;

// Each op is rounded on its own and denormal numbers count as zero, as on the CPU.
constexpr const char* kOptions[] = {"--std=c++20", "--device-as-default-execution-space",
                                    "--fmad=false", "--ftz=true", "--device-int128"};

struct NvrtcApi : ToolkitLibrary {
  // NVRTC opens its built-ins by name, which fails if its folder is not one of the system's.
  NvrtcApi() : ToolkitLibrary(absl::StrCat("libnvrtc.so.", CudaRelease())) {
    if (!status().ok()) return;
    nvrtcVersion(&major, &minor);
    const std::filesystem::path builtins = std::filesystem::path(path()).replace_filename(
        absl::StrCat("libnvrtc-builtins.so.", major, ".", minor));
    dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  int major = 0;
  int minor = 0;

  BELFRY_IMPORT(nvrtcCompileProgram);
  BELFRY_IMPORT(nvrtcCreateProgram);
  BELFRY_IMPORT(nvrtcDestroyProgram);
  BELFRY_IMPORT(nvrtcGetCUBIN);
  BELFRY_IMPORT(nvrtcGetCUBINSize);
  BELFRY_IMPORT(nvrtcGetErrorString);
  BELFRY_IMPORT(nvrtcGetNumSupportedArchs);
  BELFRY_IMPORT(nvrtcGetPTX);
  BELFRY_IMPORT(nvrtcGetPTXSize);
  BELFRY_IMPORT(nvrtcGetProgramLog);
  BELFRY_IMPORT(nvrtcGetProgramLogSize);
  BELFRY_IMPORT(nvrtcGetSupportedArchs);
  BELFRY_IMPORT(nvrtcVersion);
};

absl::Status Check(nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return absl::OkStatus();
  return absl::InternalError(Loaded<NvrtcApi>().nvrtcGetErrorString(result));
}

absl::StatusOr<std::string> Fetch(nvrtcProgram program, nvrtcResult (*size)(nvrtcProgram, size_t*),
                                  nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t bytes = 0;
  BELFRY_RETURN_IF_ERROR(Check(size(program, &bytes)));
  std::string result(bytes, '\0');
  BELFRY_RETURN_IF_ERROR(Check(get(program, result.data())));
  return result;
}

absl::StatusOr<bool> KnowsCapability(const NvrtcApi& api, int capability) {
  int count = 0;
  BELFRY_RETURN_IF_ERROR(Check(api.nvrtcGetNumSupportedArchs(&count)));
  std::vector<int> known(count);
  BELFRY_RETURN_IF_ERROR(Check(api.nvrtcGetSupportedArchs(known.data())));
  return std::ranges::count(known, capability) > 0;
}

std::string Checksum(std::string_view text) {
  return absl::StrFormat("%08x", static_cast<uint32_t>(absl::ComputeCrc32c(text)));
}

}  // namespace

absl::Status LoadNvrtc() { return Load<NvrtcApi>().status(); }

std::string NameOfCompiler() {
  const absl::StatusOr<const NvrtcApi*> api = Load<NvrtcApi>();
  return api.ok()
             ? absl::StrCat("NVRTC ", (*api)->major, ".", (*api)->minor, " ", (*api)->Fingerprint())
             : "";
}

absl::StatusOr<std::string> Compile(const std::string& source, int capability,
                                    std::vector<const char*> options) {
  BELFRY_ASSIGN_OR_RETURN(const NvrtcApi* api, Load<NvrtcApi>());
  BELFRY_ASSIGN_OR_RETURN(const bool is_known, KnowsCapability(*api, capability));
  if (!is_known && capability < kPtxCapability) {
    return absl::FailedPreconditionError(absl::StrCat("the card's compute capability, ",
                                                      capability / 10.0, ", is too old for CUDA ",
                                                      api->major));
  }
  const std::string target = is_known ? absl::StrCat("-arch=sm_", capability)
                                      : absl::StrCat("-arch=compute_", kPtxCapability);
  options.insert(options.end(), std::begin(kOptions), std::end(kOptions));
  options.push_back(target.c_str());
  if (std::pair(api->major, api->minor) >= std::pair(12, 4))
    options.push_back("--minimal");  // Faster.

  nvrtcProgram program = nullptr;
  BELFRY_RETURN_IF_ERROR(
      Check(api->nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr)));
  const absl::Cleanup destroy = [&] { api->nvrtcDestroyProgram(&program); };
  const absl::Status compiled =
      Check(api->nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()));
  if (!compiled.ok()) {
    return absl::InternalError(absl::StrCat(
        compiled.message(), "\n",
        Fetch(program, api->nvrtcGetProgramLogSize, api->nvrtcGetProgramLog).value_or("").c_str()));
  }
  return is_known ? Fetch(program, api->nvrtcGetCUBINSize, api->nvrtcGetCUBIN)
                  : Fetch(program, api->nvrtcGetPTXSize, api->nvrtcGetPTX);
}

// A file holds a checksum of the rest, all that went into the compiler, and what came out.
absl::StatusOr<std::string> CompileCached(const std::string& source, int capability) {
  BELFRY_ASSIGN_OR_RETURN(const NvrtcApi* api, Load<NvrtcApi>());
  const absl::StatusOr<std::filesystem::path> cache = CacheFolder();
  if (!cache.ok()) return Compile(source, capability);
  const std::string key = absl::StrCat(api->major, ".", api->minor, " ", capability, " ",
                                       absl::StrJoin(kOptions, " "), " ", source.size(), source);
  const std::filesystem::path path = *cache / "kernels" / Checksum(key);

  const std::string stored = ReadFile(path, kMaxCachedBytes).value_or("");
  std::string_view rest = std::string_view(stored).substr(std::min<size_t>(stored.size(), 8));
  if (stored.starts_with(Checksum(rest)) && absl::ConsumePrefix(&rest, key)) {
    return std::string(rest);
  }
  BELFRY_ASSIGN_OR_RETURN(std::string image, Compile(source, capability));
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  WriteFileDurably(path, Checksum(key + image) + key + image).IgnoreError();
  return image;
}

}  // namespace belfry::internal::cuda
