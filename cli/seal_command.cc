// `belfry seal`.
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/graph/graph_file.h"
#include "belfry/ops/registry.h"

namespace belfry::internal {
namespace {

class SealCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return {Required(TextFlag("FILE", "", "A graph, binary or text, which is rewritten", file_))};
  }

  absl::Status Run(CommandContext& /*context*/) override {
    BELFRY_RETURN_IF_ERROR(WrongCallIfNotFound(SealGraph(file_, AllOps())));
    Log(absl::StrCat("Sealed ", file_, "."));
    return absl::OkStatus();
  }

 private:
  std::string file_;
};

const CommandRegistration<SealCommand> kSeal(
    {"seal", "Checks an edited graph, and gives it its checksum again", 70});

}  // namespace
}  // namespace belfry::internal
