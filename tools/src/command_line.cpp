// CLI11 is slow to compile, so every subcommand's options are declared here and nowhere else.
#include "command_line.h"

#include <CLI/CLI.hpp>

#include "ops.h"
#include "replay.h"

namespace strata::tools {

int run_command_line(const std::vector<std::string>& words, std::ostream& out, std::ostream& err) {
  CLI::App app("Inspects and checks Strata's operators.", "strata");
  app.require_subcommand(1);

  std::string name;
  CLI::App* const ops = app.add_subcommand("ops", "List the operators, or describe one");
  ops->add_option("NAME", name, "Such as add, add.Tensor or aten::add.Tensor");

  ReplayOptions options;
  CLI::App* const replay =
      app.add_subcommand("replay", "Run recorded calls and check the outcomes");
  replay->add_option("PATH", options.paths, "Files, or folders to search for .jsonl files")
      ->required();
  replay->add_option("--under", options.under, "How each call is made")
      ->check(CLI::IsMember(runner_names()))
      ->capture_default_str();

  try {
    app.parse(
        std::vector<std::string>(words.rbegin(), words.rend()));  // CLI11 reads from the back.
    if (replay->parsed()) {
      return replay_files(options, out, err) ? 0 : 1;
    }
    out << (name.empty() ? list_ops() : describe_ops(name));
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error, out, err) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    err << "strata: " << error.what() << '\n';
    return 1;
  }
}

}  // namespace strata::tools
