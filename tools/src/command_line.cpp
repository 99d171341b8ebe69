// CLI11 is slow to compile, so every subcommand's options are declared here and nowhere else.
#include "command_line.h"

#include <CLI/CLI.hpp>

#include "check.h"
#include "manual.h"
#include "model/inspect.h"
#include "model/run.h"
#include "model/text.h"
#include "ops.h"
#include "replay.h"

namespace strata::tools {
namespace {

void add_model_options(CLI::App& command, ModelSource& source) {
  command.add_option("MODEL", source.path, "A .pt2 file")->required();
  command.add_option("--program", source.program, "Which program, if the file has several")
      ->type_name("NAME");
  command.add_flag("--map", source.memory_map,
                   "Map the weights into memory, rather than read them");
  CLI::Option* const checkpoint =
      command
          .add_option("--checkpoint", source.checkpoints,
                      "Take the weights from this file or folder; may be repeated")
          ->type_name("PATH")
          ->allow_extra_args(false);
  command
      .add_flag("--allow-unused", source.allows_unused,
                "Pass over a checkpoint's tensors that the model has no place for")
      ->needs(checkpoint);
}

}  // namespace

int run_command_line(const std::vector<std::string>& words, std::ostream& out, std::ostream& err,
                     const Bridge& bridge) {
  CLI::App app("Runs and inspects models, and lists and checks operators.", "strata");
  app.require_subcommand(1);

  RunOptions run_options;
  CLI::App* const run = app.add_subcommand("run", "Run a model on tensors from a file");
  add_model_options(*run, run_options.model);
  run->add_option("--inputs", run_options.inputs,
                  "A safetensors or NumPy file with tensors called 0, 1, ... or by the inputs' "
                  "names; may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
  run->add_option("--output", run_options.output, "Write the outputs here, rather than print them")
      ->type_name("FILE");
  run->add_flag("--unflatten", run_options.unflatten, "Run through the module tree");
  run->add_flag("--interpret", run_options.interpret, "Run call by call, with no plan");
  run->add_option("--calls", run_options.calls, "Call it N times, and give the last outputs")
      ->type_name("N")
      ->check(CLI::Range(int64_t{1}, int64_t{INT32_MAX}).description(""));
  run->add_option("--grads", run_options.grads,
                  "Write the parameters' gradients of the sum of the squares of output 0")
      ->type_name("FILE");
  run->add_flag("--bench", run_options.bench, "Time it");
  run->add_flag("--plan", run_options.shows_plan, "Show the steps of the plan, and their times")
      ->excludes("--interpret");
  run->add_flag("--profile", run_options.profile, "Show the time that each operator takes");
  run->add_option("--weights", run_options.weights, "Quantise its weights first")
      ->check(CLI::IsMember({"bfloat16", "int8", "int4"}));
  run->add_option("--under", run_options.under, "How each call is made")
      ->check(CLI::IsMember({"eager", "schema-check"}))
      ->capture_default_str();

  InspectOptions inspect_options;
  CLI::App* const inspect =
      app.add_subcommand("inspect", "Show a model's inputs, modules and costs");
  add_model_options(*inspect, inspect_options.model);
  inspect->add_flag("--graph", inspect_options.graph, "Print its graph too");
  inspect->add_option("--svg", inspect_options.svg, "Draw its graph, grouped by module")
      ->type_name("FILE");

  std::string name;
  CLI::App* const ops = app.add_subcommand("ops", "List the operators, or describe one");
  CLI::Option* const named =
      ops->add_option("NAME", name, "Such as add, add.Tensor or aten::add.Tensor");
  bool as_manual = false;
  ops->add_flag("--markdown", as_manual, "Print the manual's page of built-in operators")
      ->excludes(named);

  ReplayOptions options;
  CLI::App* const replay =
      app.add_subcommand("replay", "Run recorded calls and check the outcomes");
  replay->add_option("PATH", options.paths, "Files, or folders to search for .jsonl files")
      ->required();
  replay->add_option("--under", options.under, "How each call is made")
      ->check(CLI::IsMember(replay_mode_names()))
      ->capture_default_str();

  CheckOptions check_options;
  CLI::App* const check =
      app.add_subcommand("check", "Run opcheck on operators, with their samples");
  check->add_option(
      "NAME", check_options.names,
      "Operators, or .so files to load. Without any: the operators of what is loaded, "
      "or else all that have samples");
  check
      ->add_option("--sample", check_options.samples,
                   "A call to check, such as 'ext::rms_norm(float32[4, 8], float32[8], 1e-6)'; may "
                   "be repeated")
      ->type_name("CALL")
      ->allow_extra_args(false);
  check
      ->add_option("--reference", check_options.references,
                   "Hold the values of OP to those of OTHER, an operator with the same arguments; "
                   "may be repeated")
      ->type_name("OP=OTHER")
      ->allow_extra_args(false);
  check->add_flag("--huge", check_options.huge,
                  "Also try over 2^31 elements, which takes gigabytes and seconds");
  check->add_option("--checks", check_options.checks, "Only these, with commas between")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(check_names()));
  CLI::Option* const device =
      check
          ->add_option("--device", check_options.device,
                       "Instead compare each operator on this backend with the CPU")
          ->type_name("NAME")
          ->excludes("--checks")
          ->excludes("--sample")
          ->excludes("--reference")
          ->excludes("--huge");
  check->add_option("--dtypes", check_options.dtypes, "Only these dtypes, with commas between")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->needs(device);

  std::vector<std::string> plugin_files;
  const auto add_plugins = [&](const std::vector<std::string>& files) {
    plugin_files.insert(plugin_files.end(), files.begin(), files.end());
  };
  for (CLI::App* const command : {&app, run, inspect, ops, replay, check}) {
    command
        ->add_option_function<std::vector<std::string>>(
            "--load", add_plugins, "Load a plugin or a PyTorch extension first; may be repeated")
        ->type_name("LIB")
        ->allow_extra_args(false);
  }

  try {
    app.parse(
        std::vector<std::string>(words.rbegin(), words.rend()));  // CLI11 reads from the back.
    std::ranges::copy_if(check_options.names, std::back_inserter(plugin_files), is_library_name);
    std::erase_if(check_options.names, is_library_name);
    const Libraries libraries = load_libraries(plugin_files, bridge);
    for (const std::string& line : libraries.left_out) {
      err << "strata: " << printable_error(line) << '\n';
    }
    if (run->parsed()) {
      run_model(run_options, out);
      return 0;
    }
    if (inspect->parsed()) {
      inspect_model(inspect_options, out);
      return 0;
    }
    if (device->count() > 0) {
      return check_device(check_options, out) ? 0 : 1;
    }
    if (check->parsed()) {
      return check_ops(check_options, libraries, out, err) ? 0 : 1;
    }
    if (replay->parsed()) {
      return replay_files(options, out, err) ? 0 : 1;
    }
    if (as_manual) {
      out << operator_manual();
      return 0;
    }
    out << (name.empty() ? list_ops() : describe_ops(name));
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error, out, err) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    err << "strata: " << printable_error(error.what()) << '\n';
    return 1;
  }
}

}  // namespace strata::tools
