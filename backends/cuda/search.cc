#include "belfry/backends/cuda/search.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace belfry::internal::cuda {
namespace {

namespace fs = std::filesystem;

// Those whose names begin so, the last by name first.
std::vector<fs::path> Subfolders(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> found;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    if (entry.path().filename().string().starts_with(prefix)) found.push_back(entry.path());
  }
  std::ranges::sort(found, std::greater());
  return found;
}

std::vector<fs::path> Toolkits() {
  std::vector<fs::path> prefixes;
  for (const char* home : {static_cast<const char*>(std::getenv("CUDA_HOME")), BELFRY_CUDA_HOME,
                           static_cast<const char*>(std::getenv("CONDA_PREFIX"))}) {
    if (home != nullptr && home[0] == '/') prefixes.emplace_back(home);
  }
  std::ranges::move(Subfolders("/usr/local", "cuda"), std::back_inserter(prefixes));
  return prefixes;
}

// Each wheel is a prefix, as in site-packages/nvidia/cudnn.
std::vector<fs::path> Wheels() {
  std::string lines;
  constexpr char kListSites[] =
      R"(python3 -c 'import sys; print(*sys.path, sep="\n")' 2>/dev/null)";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
  if (FILE* const python = popen(kListSites, "re")) {
    for (std::array<char, 4096> line; std::fgets(line.data(), line.size(), python) != nullptr;) {
      lines += line.data();
    }
    pclose(python);
  }
  std::vector<fs::path> prefixes;
  for (const std::string_view site : absl::StrSplit(lines, '\n')) {
    if (!site.starts_with('/')) continue;
    std::ranges::move(Subfolders(fs::path(site) / "nvidia", ""), std::back_inserter(prefixes));
  }
  return prefixes;
}

}  // namespace

std::optional<std::string> Locate(const std::string& file) {
  if (dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return file;
  for (const auto prefixes : {Toolkits, Wheels}) {
    for (const fs::path& prefix : prefixes()) {
      for (const fs::path& path : {prefix / "lib64" / file, prefix / "lib" / file}) {
        if (std::error_code ignored; fs::exists(path, ignored)) return path;
      }
    }
  }
  return std::nullopt;
}

int ChooseCudaRelease(int newest) {
  for (int release = newest; release >= kOldestCuda; --release) {
    if (Locate(absl::StrCat("libnvrtc.so.", release)) &&
        Locate(absl::StrCat("libcublasLt.so.", release))) {
      return release;
    }
  }
  return newest;
}

}  // namespace belfry::internal::cuda
