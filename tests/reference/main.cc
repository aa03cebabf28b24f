// replay CASE_DIR --out FILE: trains as the case says and writes the model's variables.
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/base/status.h"
#include "belfry/formats/safetensors.h"
#include "belfry/tests/reference/replayer.h"

namespace {

constexpr std::string_view kUsage = "Usage: ./run replay CASE_DIR --out RESULT.safetensors\n";

absl::Status ReplayFolder(std::string_view folder, std::string_view out) {
  BELFRY_ASSIGN_OR_RETURN(const auto recorded, belfry::replay::ReadCase(folder));
  BELFRY_ASSIGN_OR_RETURN(auto variables, belfry::replay::Replay(recorded));
  return belfry::WriteSafetensors(out, {std::move(variables)});
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string_view> folders;
  std::string_view out;
  for (int i = 1; i < argc; ++i) {
    const std::string_view argument = argv[i];
    if (argument == "--help" || argument == "-h") {
      std::cout << kUsage;
      return 0;
    }
    if (argument == "--out") {
      out = i + 1 < argc ? argv[++i] : "";
    } else if (argument.starts_with("--out=")) {
      out = argument.substr(argument.find('=') + 1);
    } else if (argument.starts_with("-")) {
      std::cerr << "There is no option " << argument << ".\n" << kUsage;
      return 2;
    } else {
      folders.push_back(argument);
    }
  }
  if (folders.size() != 1 || out.empty()) {
    std::cerr << kUsage;
    return 2;
  }
  const absl::Status status = ReplayFolder(folders[0], out);
  if (!status.ok()) std::cerr << "error: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
