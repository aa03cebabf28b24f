// The command line, parsed.
#ifndef BELFRY_CLI_ARGUMENTS_H_
#define BELFRY_CLI_ARGUMENTS_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "belfry/cli/config_tree.h"

namespace belfry::internal {

struct TrainArguments {
  std::string config;
  std::string logdir;
  bool resume = false;
  bool profile = false;
  std::vector<Override> overrides;
};

// Chooses a trained model.
struct RunArguments {
  std::string folder;
  std::string checkpoint;  // The folder's newest by default.
  std::vector<Override> overrides;
};

struct SampleArguments {
  RunArguments run;
  std::string out;
  int64_t count = 64;
};

struct EvalArguments {
  RunArguments run;
  std::string features;  // A run's folder.
  int64_t count = 0;     // 0 leaves it to the configuration.
};

struct PredictArguments {
  RunArguments run;
  std::vector<std::string> inputs;
  std::string out;
  int top = 5;
};

struct InspectArguments {
  enum class Form { kSummary, kJson, kDot, kText };

  std::string file;
  Form form = Form::kSummary;
  int depth = 3;
};

struct BenchArguments {
  std::string workload;
  int towers = 2;
  std::string devices;
  int steps = 0;  // 0 leaves it to the workload.
  std::string dtype = "f32";
  bool profile = false;
};

// There is nothing left to do: help, or what is wrong with the call, has been printed.
struct Exit {
  int status;
};

using Arguments = std::variant<Exit, TrainArguments, SampleArguments, EvalArguments,
                               PredictArguments, InspectArguments, BenchArguments>;

Arguments ParseArguments(int argc, const char* const* argv);

inline constexpr int kExitFailure = 1;
inline constexpr int kExitWrongCall = 2;

}  // namespace belfry::internal

#endif  // BELFRY_CLI_ARGUMENTS_H_
