// From the words of a call to a subcommand with its flags set.
#ifndef BELFRY_CLI_COMMAND_LINE_H_
#define BELFRY_CLI_COMMAND_LINE_H_

#include <memory>

#include "belfry/cli/command.h"

namespace belfry::internal {

struct Call {
  // Null if there is nothing left to do: help, or what is wrong with the call, has been printed.
  std::unique_ptr<Command> command;
  bool spans_processes = false;
  int exit_status = kExitWrongCall;  // Without a command.
};

Call ParseCall(int argc, const char* const* argv);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_COMMAND_LINE_H_
