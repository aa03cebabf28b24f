// The subcommands, for a program with its own models:
//
//   int main(int argc, char** argv) {
//     return belfry::Main(argc, argv, {belfry::Model::Of<MyGan>("my_gan")});
//   }
#ifndef BELFRY_CLI_MAIN_H_
#define BELFRY_CLI_MAIN_H_

#include <vector>

#include "belfry/jobs/model.h"

namespace belfry {

// Gives the exit status. docs/command-line.md has the subcommands.
int Main(int argc, const char* const* argv, const std::vector<Model>& models);

}  // namespace belfry

#endif  // BELFRY_CLI_MAIN_H_
