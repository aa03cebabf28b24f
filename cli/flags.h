// The flags of subcommands, as data.
#ifndef BELFRY_CLI_FLAGS_H_
#define BELFRY_CLI_FLAGS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "belfry/config/config.h"
#include "belfry/jobs/arguments.h"

namespace belfry::internal {

struct Flag {
  enum class Kind {
    kValue,     // The last one counts.
    kRepeated,  // Each counts.
    kSwitch,
  };

  std::string name;  // As in "--out", or "DIR" for a word that stands on its own.
  std::string type;  // As in "FILE", for the help.
  std::string help;
  std::function<absl::Status(const std::string&)> take;
  Kind kind = Kind::kValue;
  bool is_required = false;
  std::vector<std::string> excludes;  // Flags before it.
  std::string needs;                  // Likewise.
};

Flag Required(Flag flag);
Flag Excluding(std::vector<std::string> others, Flag flag);
Flag Needing(std::string other, Flag flag);

Flag TextFlag(std::string name, std::string type, std::string help, std::string& to);
Flag SwitchFlag(std::string name, std::string help, bool& to);
Flag CountFlag(const std::string& name, std::string help, Bounds<int64_t> bounds, int64_t& to);
// The error names only the lower bound. The upper one says whether infinity is allowed.
Flag NumberFlag(const std::string& name, std::string type, std::string help, Bounds<double> bounds,
                std::optional<double>& to);
Flag ChoiceFlag(const std::string& name, const std::vector<std::string>& choices, std::string help,
                std::string& to);
// May be repeated. In the second, commas separate several too.
Flag WordsFlag(std::string name, std::string help, std::vector<std::string>& to);
Flag NamesFlag(std::string name, std::string help, std::vector<std::string>& to);

// Sets the configuration's key `path`.
Flag KeyFlag(const std::string& name, const std::string& path, std::string type, std::string help,
             std::vector<Override>& to);
Flag SetFlag(std::vector<Override>& to);

// The run's folder, --checkpoint and --set, and then `more`.
std::vector<Flag> RunFlags(RunArguments& run, const std::vector<Flag>& more,
                           std::string folder_help = "A run's folder");
Flag DevicesFlag(RunArguments& run);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_FLAGS_H_
