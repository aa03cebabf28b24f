// Fuzzes one parser, or replays a finding. `./run fuzz` builds and calls it; see docs/testing.md.
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <optional>
#include <random>
#include <span>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "belfry/base/log.h"
#include "belfry/tests/fuzz/coverage.h"
#include "belfry/tests/fuzz/findings.h"
#include "belfry/tests/fuzz/fuzzer.h"

namespace belfry::fuzz {
namespace {

struct NamedTarget {
  std::string_view name;
  Target (*make)();
};

constexpr NamedTarget kTargets[] = {
    {"graph", GraphTarget}, {"checkpoint", CheckpointTarget}, {"npy", NumpyTarget},
    {"idx", IdxTarget},     {"config", ConfigTarget},         {"list", ListTarget},
};

constexpr char kUsage[] =
    "Usage: fuzz --list\n"
    "       fuzz TARGET [--seconds N] [--iterations N] [--seed N] [--findings FOLDER]\n"
    "       fuzz TARGET --replay FILE\n";

struct Arguments {
  const NamedTarget* target = nullptr;
  FuzzOptions options{.seed = std::random_device()()};
  std::filesystem::path findings = ".";
  std::filesystem::path replay;
};

std::optional<Arguments> Parse(std::span<const std::string_view> words) {
  if (words.size() % 2 == 0) return std::nullopt;
  Arguments parsed{.target = std::ranges::find(kTargets, words[0], &NamedTarget::name)};
  bool valid = parsed.target != std::end(kTargets);
  for (size_t i = 1; valid && i < words.size(); i += 2) {
    const std::string_view value = words[i + 1];
    if (words[i] == "--seconds") {
      valid = absl::SimpleAtod(value, &parsed.options.cpu_seconds);
    } else if (words[i] == "--iterations") {
      valid = absl::SimpleAtoi(value, &parsed.options.iterations);
    } else if (words[i] == "--seed") {
      valid = absl::SimpleAtoi(value, &parsed.options.seed);
    } else if (words[i] == "--findings") {
      parsed.findings = value;
    } else if (words[i] == "--replay") {
      parsed.replay = value;
    } else {
      valid = false;
    }
  }
  return valid ? std::optional(parsed) : std::nullopt;
}

void Replay(const Arguments& arguments) {
  const std::string input = Must(internal::ReadFile(arguments.replay, int64_t{1} << 30));
  const Target target = arguments.target->make();
  const WatchedInput watched(input);
  std::cout << (target.run(input, Scratch()) ? "accepted\n" : "refused\n");
}

void FuzzAndReport(const Arguments& arguments) {
  const FuzzTotals totals = Fuzz(arguments.target->make(), arguments.options);
  std::cout << absl::StreamFormat(
      "%s: %d executions in %.0f CPU seconds, %d edges, %d inputs kept, %.1f%% accepted (seed "
      "%d)\n",
      arguments.target->name, totals.executions, CpuSeconds(), CountEdges(), totals.kept,
      100.0 * totals.accepted / std::max<int64_t>(totals.executions, 1), arguments.options.seed);
}

int Main(std::string_view program, std::span<const std::string_view> words) {
  if (words.size() == 1 && words[0] == "--list") {
    for (const NamedTarget& target : kTargets) std::cout << target.name << "\n";
    return 0;
  }
  const std::optional<Arguments> arguments = Parse(words);
  if (!arguments) {
    std::cerr << kUsage;
    return 2;
  }
  const std::string_view name = arguments->target->name;
  std::filesystem::create_directories(arguments->findings);
  const std::filesystem::path file =
      arguments->replay.empty()
          ? arguments->findings / absl::StrCat(name, "-", arguments->options.seed, ".finding")
          : arguments->replay;
  WatchForFindings(file, absl::StrCat(program, " ", name, " --replay ", file.string()));
  const LogCapture quiet([](std::string_view) {});
  arguments->replay.empty() ? FuzzAndReport(*arguments) : Replay(*arguments);
  return 0;
}

}  // namespace
}  // namespace belfry::fuzz

int main(int argc, char** argv) {
  return belfry::fuzz::Main(argv[0], std::vector<std::string_view>(argv + 1, argv + argc));
}
