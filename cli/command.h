// What a subcommand is. Each has one file, which registers it.
#ifndef BELFRY_CLI_COMMAND_H_
#define BELFRY_CLI_COMMAND_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/cli/flags.h"

namespace belfry {
class Cluster;
class Console;
class Model;
}  // namespace belfry

namespace belfry::internal {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitWrongCall = 2;

struct CommandContext {
  const std::vector<Model>& models;
  Console& console;
  const Cluster* cluster;  // Null if the process is alone.
  int exit_status = 0;     // Of a subcommand that succeeds.
};

// Results go to stdout, and all else to the log.
class Command {
 public:
  virtual ~Command() = default;

  // They write into the command.
  virtual std::vector<Flag> Flags() = 0;
  virtual absl::Status Run(CommandContext& context) = 0;
};

struct CommandEntry {
  std::string name;
  std::string help;
  int place = 0;                 // In the help.
  bool spans_processes = false;  // Under mpirun.
  std::function<std::unique_ptr<Command>()> make;
};

std::vector<CommandEntry>& Commands();

// const CommandRegistration<Mine> kMine({"mine", "Does this", 80});
template <typename T>
struct CommandRegistration {
  explicit CommandRegistration(CommandEntry entry) {
    entry.make = [] { return std::make_unique<T>(); };
    Commands().push_back(std::move(entry));
  }
};

}  // namespace belfry::internal

#endif  // BELFRY_CLI_COMMAND_H_
