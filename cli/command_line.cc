#include "belfry/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "belfry/base/log.h"
#include "belfry/base/text.h"
#include "belfry/version.h"

namespace belfry::internal {
namespace {

constexpr char kFooter[] =
    "`belfry SUBCOMMAND --help` lists the flags of a subcommand, and `belfry help` those of all. "
    "Under mpirun, train and bench spread over the processes. Belfry's design follows "
    "tensorpack's.";

void AddFlag(const Flag& flag, CLI::App& command) {
  const auto take = [take = flag.take](const std::string& value) {
    if (const absl::Status status = take(value); !status.ok())
      throw CLI::ValidationError(std::string(status.message()));
  };
  CLI::Option* option = nullptr;
  if (flag.kind == Flag::Kind::kSwitch) {
    option = command.add_flag_callback(flag.name, [take] { take(""); }, flag.help);
  } else if (flag.kind == Flag::Kind::kRepeated && !flag.name.starts_with('-')) {
    const auto take_all = [take](const std::vector<std::string>& words) {
      std::ranges::for_each(words, take);
    };
    option = command.add_option_function<std::vector<std::string>>(flag.name, take_all, flag.help)
                 ->take_all();
  } else {
    option = command.add_option_function<std::string>(flag.name, take, flag.help);
    option->trigger_on_parse(flag.kind == Flag::Kind::kRepeated);
  }
  option->type_name(flag.type)->required(flag.is_required);
  for (const std::string& other : flag.excludes) option->excludes(other);
  if (!flag.needs.empty()) option->needs(flag.needs);
}

std::optional<std::string> UnknownFlag(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  for (const std::string& word : command.remaining()) {
    if (!word.starts_with('-') || word == "--") continue;
    const std::string flag = word.substr(0, word.find('='));
    return absl::StrCat("there is no flag ", Quoted(flag), "; the nearest is ",
                        Nearest(flag, flags));
  }
  return std::nullopt;
}

std::string Complaint(const CLI::App& app, const CLI::ParseError& error, std::string_view first) {
  if (!app.get_subcommands().empty()) {
    const CLI::App& command = *app.get_subcommands()[0];
    return absl::StrCat(UnknownFlag(command).value_or(error.what()), "\nSee belfry ",
                        command.get_name(), " --help.");
  }
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return "there is no subcommand " + Quoted(first) + "; the nearest is " +
         Quoted(Nearest(first, names)) + "\nSee belfry --help.";
}

}  // namespace

std::vector<CommandEntry>& Commands() {
  static std::vector<CommandEntry> commands;
  return commands;
}

Call ParseCall(int argc, const char* const* argv) {
  CLI::App app("Trains neural networks on several devices.", "belfry");
  app.require_subcommand(1);
  app.set_version_flag("--version", absl::StrCat("belfry ", kVersion), "Prints the version");
  app.footer(kFooter);
  app.option_defaults()->take_last();
  std::ranges::sort(Commands(), {}, &CommandEntry::place);
  std::map<std::string, Call> calls;
  for (const CommandEntry& entry : Commands()) {
    CLI::App& command = *app.add_subcommand(entry.name, entry.help)->footer("");
    const Call& call = calls[entry.name] = {entry.make(), entry.spans_processes};
    for (const Flag& flag : call.command->Flags()) AddFlag(flag, command);
  }

  if (argc < 2) {
    Log(app.help());
    return {};
  }
  if (std::string_view(argv[1]) == "help") return {.exit_status = app.exit(CLI::CallForAllHelp())};
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return {.exit_status = app.exit(help)};
  } catch (const CLI::ParseError& error) {
    Log("Error: " + Complaint(app, error, argv[1]));
    return {};
  }
  return std::move(calls.at(app.get_subcommands()[0]->get_name()));
}

}  // namespace belfry::internal
