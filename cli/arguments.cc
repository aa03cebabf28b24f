#include "belfry/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <filesystem>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "belfry/base/device_name.h"
#include "belfry/base/log.h"
#include "belfry/base/text.h"
#include "belfry/cli/choices.h"
#include "belfry/cli/config.h"
#include "belfry/version.h"

namespace belfry::internal {
namespace {

constexpr char kFooter[] =
    "`belfry SUBCOMMAND --help` lists the flags of a subcommand, and `belfry help` those of all. "
    "Under mpirun, train and bench spread over the processes. Belfry's design follows "
    "tensorpack's.";

void AddOverride(CLI::App& command, const std::string& flag, const std::string& path,
                 const std::string& type, const std::string& help, std::vector<Override>& to) {
  const auto add = [=, &to](const std::string& value) { to.push_back({path, value, flag, true}); };
  command.add_option_function<std::string>(flag, add, help)->type_name(type);
}

void AddSet(CLI::App& command, std::vector<Override>& to) {
  const auto add = [&to](const std::string& assignment) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos) {
      throw CLI::ValidationError("--set",
                                 Quoted(assignment) + " is not of the form key.path=value");
    }
    to.push_back({assignment.substr(0, equals), assignment.substr(equals + 1), "--set"});
  };
  command.add_option_function<std::string>("--set", add, "Overrides a key; may be repeated")
      ->type_name("KEY=VALUE")
      ->trigger_on_parse();
}

void AddTrain(CLI::App& command, TrainArguments& train) {
  command.add_option("CONFIG", train.config, "A YAML file, or a run's folder")->type_name("");
  command
      .add_option("--graph", train.graph,
                  "Trains a run's graph.pb without its model; needs no CONFIG")
      ->type_name("FILE");
  command
      .add_option("--logdir", train.logdir,
                  "The run's folder; train_log/<CONFIG's name> by default")
      ->type_name("DIR");
  command.add_flag("--resume", train.resume, "Goes on from the folder's newest whole checkpoint");
  command.add_flag("--profile", train.profile, "Times each op of the first warm steps");
  std::vector<Override>& to = train.overrides;
  AddOverride(command, "--steps", "steps", "N", "Stops at this global step", to);
  AddOverride(command, "--towers", "towers", "N", "Splits each batch over N towers", to);
  AddOverride(command, "--devices", "devices", "LIST", "As in gpu:0,gpu:1 or cpu:0,cpu:1", to);
  AddOverride(command, "--seed", "seed", "N", "Of weights, noise and the data's order", to);
  AddOverride(command, "--data", "data.path", "PATH", "A folder or file of pictures", to);
  AddOverride(command, "--dtype", "dtype", "TYPE", "f32, or bf16 for mixed precision", to);
  AddOverride(command, "--checkpoint-every", "checkpoint.every", "N", "Steps between saves", to);
  AddSet(command, to);
}

void AddRun(CLI::App& command, RunArguments& run) {
  command.add_option("DIR", run.folder, "A run's folder")->required()->type_name("");
  command
      .add_option("--checkpoint", run.checkpoint,
                  "A file of the run's, or a path; the newest whole one by default")
      ->type_name("FILE");
  AddSet(command, run.overrides);
}

void AddDevices(CLI::App& command, RunArguments& run) {
  AddOverride(command, "--devices", "devices", "LIST", "By default gpu:0 if there is one, or cpu:0",
              run.overrides);
}

// CLI11's own check speaks of a range whatever is wrong, and reads 010 as 8.
template <typename T>
CLI::Option* AddCount(CLI::App& command, const std::string& flag, T& count, Bounds<T> bounds,
                      const std::string& help) {
  const auto set = [=, &count](const std::string& text) {
    if (absl::SimpleAtoi(text, &count) && count >= bounds.low && count <= bounds.high) return;
    throw CLI::ValidationError(absl::StrCat(flag, " must be a whole number from ", bounds.low,
                                            " to ", bounds.high, ", not ", Quoted(text)));
  };
  return command.add_option_function<std::string>(flag, set, help)->type_name("N");
}

void AddSample(CLI::App& command, SampleArguments& sample) {
  AddRun(command, sample.run);
  AddDevices(command, sample.run);
  command.add_option("--out", sample.out, "A grid for .png, uint8 NHWC for .npy")
      ->required()
      ->type_name("FILE");
  AddCount(command, "--count", sample.count, {1, 1'000'000'000}, "64 by default");
  std::vector<Override>& to = sample.run.overrides;
  AddOverride(command, "--seed", "seed", "N", "Of the noise; the run's by default", to);
  AddOverride(command, "--data", "data.path", "PATH", "For a picture-to-picture model", to);
}

void AddEval(CLI::App& command, EvalArguments& eval) {
  AddRun(command, eval.run);
  AddDevices(command, eval.run);
  command.add_option("--features", eval.features, "The run whose features the distances are over")
      ->type_name("DIR");
  AddCount(command, "--count", eval.count, {1, 1'000'000'000}, "Scores at most so many samples");
  std::vector<Override>& to = eval.run.overrides;
  AddOverride(command, "--seed", "seed", "N", "Of the noise; the run's by default", to);
  AddOverride(command, "--data", "data.path", "PATH", "Other data than the run's", to);
}

void AddPredict(CLI::App& command, PredictArguments& predict) {
  AddRun(command, predict.run);
  AddDevices(command, predict.run);
  command.add_option("INPUT", predict.inputs, "Pictures, or folders of them")
      ->required()
      ->take_all()
      ->type_name("");
  command.add_option("--out", predict.out, "The folder for the results")->type_name("DIR");
  AddCount(command, "--top", predict.top, {1, 1'000'000}, "Classes to give; 5 by default");
}

void AddExport(CLI::App& command, ExportArguments& exported) {
  AddRun(command, exported.run);
  command.add_option("--out", exported.out, "ONNX for .onnx, and otherwise for Belfry's Predictor")
      ->required()
      ->type_name("FILE");
  const auto add_names = [&](const char* flag, std::vector<std::string>& names, const char* help) {
    command.add_option(flag, names, help)
        ->delimiter(',')
        ->take_all()
        ->allow_extra_args(false)
        ->type_name("NAMES");
  };
  add_names("--outputs", exported.outputs, "By default samples, prediction, logits and features");
  add_names("--inputs", exported.inputs, "Tensors to feed instead of computing them; z by default");
}

void AddInspect(CLI::App& command, InspectArguments& inspect) {
  using Form = InspectArguments::Form;
  CLI::Option* file =
      command.add_option("FILE", inspect.file, "A graph, a checkpoint or an export")->type_name("");
  const auto form = [&](const std::string& flag, Form value, const std::string& help) {
    return command.add_flag_callback(flag, [&inspect, value] { inspect.form = value; }, help);
  };
  CLI::Option* json = form("--json", Form::kJson, "For programs");
  CLI::Option* dot = form("--dot", Form::kDot, "A graph for Graphviz")->excludes(json);
  CLI::Option* text =
      form("--text", Form::kText, "A graph as protobuf text; a checkpoint with statistics")
          ->excludes(json, dot);
  form("--ops", Form::kOps, "The ops that a stored graph may name")
      ->excludes(file, json, dot, text);
  AddCount(command, "--depth", inspect.depth, {0, 1000}, "Of scopes; 3 by default, 0 for all")
      ->needs(dot);
}

void AddBench(CLI::App& command, BenchArguments& bench) {
  command.add_option("WORKLOAD", bench.workload, "mlp, dcgan28, wgan_gp28, dcgan64 or srgan")
      ->required()
      ->type_name("");
  CLI::Option* towers =
      AddCount(command, "--towers", bench.towers, {1, DeviceName::kMaxIndex + 1}, "2 by default");
  command.add_option("--devices", bench.devices, "One for each tower")
      ->type_name("LIST")
      ->excludes(towers);
  AddCount(command, "--steps", bench.steps, {1, 10'000'000}, "To time, after three to warm up");
  AddCount(command, "--batch", bench.batch, {1, 1 << 20}, "In place of the workload's batch size");
  command.add_flag("--autotune", bench.autotune, "Times the libraries' engines on a GPU");
  const auto add_choice = [&](const char* flag, std::string& value,
                              const std::vector<std::string>& names, const char* help) {
    command.add_option(flag, value, help)->check(CLI::IsMember(names))->type_name("");
  };
  add_choice("--dtype", bench.dtype, kDtypeNames, "Of convolutions and products");
  add_choice("--reduction", bench.reduction, kReductionNames, "Between processes");
  add_choice("--wire", bench.wire, kWireNames, "Of gradients between processes");
  command.add_flag("--profile", bench.profile, "Times each op of some further steps");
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

Arguments ParseArguments(int argc, const char* const* argv) {
  CLI::App app("Trains neural networks on several devices.", "belfry");
  app.require_subcommand(1);
  app.set_version_flag("--version", absl::StrCat("belfry ", kVersion), "Prints the version");
  app.footer(kFooter);
  app.option_defaults()->take_last();
  Arguments result = Exit{kExitWrongCall};
  const auto add = [&]<typename T>(const char* name, const char* help, T& arguments,
                                   void (*add_options)(CLI::App&, T&)) {
    CLI::App* command = app.add_subcommand(name, help);
    command->footer("");
    command->callback([&result, &arguments] { result = arguments; });
    add_options(*command, arguments);
  };
  TrainArguments train;
  SampleArguments sample;
  EvalArguments eval;
  PredictArguments predict;
  ExportArguments exported;
  InspectArguments inspect;
  BenchArguments bench;
  add("train", "Trains the model of a configuration", train, AddTrain);
  add("sample", "Draws from a run's generator", sample, AddSample);
  add("eval", "Scores a run on its held-out data", eval, AddEval);
  add("predict", "Classifies or transforms pictures", predict, AddPredict);
  add("export", "Writes a run's inference graph with its weights", exported, AddExport);
  add("inspect", "Checks and describes a graph, a checkpoint or an export", inspect, AddInspect);
  add("bench", "Times a training step", bench, AddBench);

  if (argc < 2) {
    Log(app.help());
    return Exit{kExitWrongCall};
  }
  if (std::string_view(argv[1]) == "help") return Exit{app.exit(CLI::CallForAllHelp())};
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return Exit{app.exit(help)};
  } catch (const CLI::ParseError& error) {
    Log("Error: " + Complaint(app, error, argv[1]));
    return Exit{kExitWrongCall};
  }
  if (const auto* given = std::get_if<InspectArguments>(&result);
      given != nullptr && given->file.empty() && given->form != InspectArguments::Form::kOps) {
    Log("Error: FILE is required\nSee belfry inspect --help.");
    return Exit{kExitWrongCall};
  }
  if (auto* given = std::get_if<TrainArguments>(&result)) {
    if (given->config.empty()) {
      if (!given->graph.empty()) return result;
      Log("Error: CONFIG is required\nSee belfry train --help.");
      return Exit{kExitWrongCall};
    }
    const std::filesystem::path inside = std::filesystem::path(given->config) / "config.yaml";
    if (std::error_code error; std::filesystem::exists(inside, error)) given->config = inside;
  }
  return result;
}

}  // namespace belfry::internal
