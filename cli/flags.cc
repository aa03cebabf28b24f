#include "belfry/cli/flags.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"

namespace belfry::internal {
namespace {

// For a value that cannot be wrong.
Flag Taking(std::string name, std::string type, std::string help,
            std::function<void(const std::string&)> take, Flag::Kind kind = Flag::Kind::kValue) {
  const auto succeed = [take = std::move(take)](const std::string& value) {
    take(value);
    return absl::OkStatus();
  };
  return {std::move(name), std::move(type), std::move(help), succeed, kind};
}

}  // namespace

Flag Required(Flag flag) {
  flag.is_required = true;
  return flag;
}

Flag Excluding(std::vector<std::string> others, Flag flag) {
  flag.excludes = std::move(others);
  return flag;
}

Flag Needing(std::string other, Flag flag) {
  flag.needs = std::move(other);
  return flag;
}

Flag TextFlag(std::string name, std::string type, std::string help, std::string& to) {
  return Taking(std::move(name), std::move(type), std::move(help),
                [&to](const std::string& value) { to = value; });
}

Flag SwitchFlag(std::string name, std::string help, bool& to) {
  return Taking(
      std::move(name), "", std::move(help), [&to](const std::string&) { to = true; },
      Flag::Kind::kSwitch);
}

Flag CountFlag(const std::string& name, std::string help, Bounds<int64_t> bounds, int64_t& to) {
  return {name, "N", std::move(help), [=, &to](const std::string& text) {
            if (absl::SimpleAtoi(text, &to) && to >= bounds.low && to <= bounds.high)
              return absl::OkStatus();
            return Invalid(name, " must be a whole number from ", bounds.low, " to ", bounds.high,
                           ", not ", Quoted(text));
          }};
}

Flag NumberFlag(const std::string& name, std::string type, std::string help, Bounds<double> bounds,
                std::optional<double>& to) {
  const auto take = [=, &to](const std::string& text) {
    double& number = to.emplace();
    if (absl::SimpleAtod(text, &number) && number >= bounds.low && number <= bounds.high)
      return absl::OkStatus();
    const std::string range =
        bounds.low > Bounds<double>().low ? absl::StrCat(" from ", bounds.low, " on") : "";
    return Invalid(name, " must be a number", range, ", not ", Quoted(text));
  };
  return {name, std::move(type), std::move(help), take};
}

Flag ChoiceFlag(const std::string& name, const std::vector<std::string>& choices, std::string help,
                std::string& to) {
  return {name, absl::StrJoin(choices, "|"), std::move(help), [=, &to](const std::string& text) {
            to = text;
            if (std::ranges::count(choices, text) > 0) return absl::OkStatus();
            return Invalid(name, " must be one of ", absl::StrJoin(choices, ", "), ", not ",
                           Quoted(text));
          }};
}

Flag WordsFlag(std::string name, std::string help, std::vector<std::string>& to) {
  const auto add = [&to](const std::string& word) { to.push_back(word); };
  return Taking(std::move(name), "", std::move(help), add, Flag::Kind::kRepeated);
}

Flag NamesFlag(std::string name, std::string help, std::vector<std::string>& to) {
  const auto add = [&to](const std::string& names) {
    for (const std::string_view one : absl::StrSplit(names, ',', absl::SkipEmpty()))
      to.emplace_back(one);
  };
  return Taking(std::move(name), "NAMES", std::move(help), add, Flag::Kind::kRepeated);
}

Flag KeyFlag(const std::string& name, const std::string& path, std::string type, std::string help,
             std::vector<Override>& to) {
  return Taking(name, std::move(type), std::move(help),
                [=, &to](const std::string& value) { to.push_back({path, value, name, true}); });
}

Flag SetFlag(std::vector<Override>& to) {
  const auto add = [&to](const std::string& assignment) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos) {
      return Invalid("--set: ", Quoted(assignment), " is not of the form key.path=value");
    }
    to.push_back({assignment.substr(0, equals), assignment.substr(equals + 1), "--set"});
    return absl::OkStatus();
  };
  return {"--set", "KEY=VALUE", "Overrides a key; may be repeated", add, Flag::Kind::kRepeated};
}

std::vector<Flag> RunFlags(RunArguments& run, const std::vector<Flag>& more,
                           std::string folder_help) {
  std::vector<Flag> flags = {
      Required(TextFlag("DIR", "", std::move(folder_help), run.folder)),
      TextFlag("--checkpoint", "FILE",
               "A file of the run's, or a path; the newest whole one by default", run.checkpoint),
      SetFlag(run.overrides)};
  flags.insert(flags.end(), more.begin(), more.end());
  return flags;
}

Flag DevicesFlag(RunArguments& run) {
  return KeyFlag("--devices", "devices", "LIST", "By default gpu:0 if there is one, or cpu:0",
                 run.overrides);
}

}  // namespace belfry::internal
