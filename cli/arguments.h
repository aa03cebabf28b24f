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
  std::string config;  // May be empty if there is a graph.
  std::string graph;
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
  int64_t count = 0;     // 0 is all.
};

struct PredictArguments {
  RunArguments run;
  std::vector<std::string> inputs;
  std::string out;
  int top = 5;
};

struct ExportArguments {
  RunArguments run;
  std::string out;
  std::vector<std::string> outputs;
  std::vector<std::string> inputs;
};

struct InspectArguments {
  enum class Form { kSummary, kJson, kDot, kText, kOps };

  std::string file;  // Empty for kOps.
  Form form = Form::kSummary;
  int depth = 3;
};

struct BenchArguments {
  std::string workload;
  int towers = 0;  // 0 is two, or one for each of several processes.
  std::string devices;
  int steps = 0;  // 0 leaves it to the workload.
  std::string dtype = "f32";
  std::string reduction = "auto";
  std::string wire = "f32";
  int batch = 0;  // 0 leaves it to the workload.
  bool autotune = false;
  bool profile = false;
};

// There is nothing left to do: help, or what is wrong with the call, has been printed.
struct Exit {
  int status;
};

using Arguments = std::variant<Exit, TrainArguments, SampleArguments, EvalArguments,
                               PredictArguments, ExportArguments, InspectArguments, BenchArguments>;

Arguments ParseArguments(int argc, const char* const* argv);

inline constexpr int kExitFailure = 1;
inline constexpr int kExitWrongCall = 2;

}  // namespace belfry::internal

#endif  // BELFRY_CLI_ARGUMENTS_H_
